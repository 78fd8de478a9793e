#pragma once

#include "fs/posix/store.h"

// Removing what is damaged.

namespace bigdir::posix {

inline Status ignoring_damage(Status status) {
  return status.is(Error::kDamage) ? Status() : status;
}

// Takes the place of an inode that cannot be read. It grants no access, and claims every kind of
// record, so that destroying it erases all that is left.
Inode placeholder(Ino ino, FileType type, Ino parent);

// What a name that is to be removed leads to.
struct Target {
  enum class State : uint8_t {
    kSound,
    kLost,     // `inode` is a placeholder, and goes with the name.
    kUnknown,  // It is a placeholder for what others may use too. Only the name goes.
  };

  Inode inode;
  State state = State::kSound;
};
Result<Target> target_of(ReadTransaction& tx, const Inode& dir, const Entry& entry);

// Entries that are lost do not count.
Result<bool> has_entries(ReadTransaction& tx, const Inode& dir);

}  // namespace bigdir::posix
