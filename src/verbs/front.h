#pragma once

#include <functional>

#include "fs/bulk.h"

namespace bigdir::verbs {

// What keeps copies of a filesystem's replies, and must hear of changes made behind its back. This
// base class is for a filesystem that is not mounted.
class Front {
 public:
  virtual ~Front() = default;

  // Passes on any writes that it still holds.
  virtual void write_back() {}
  virtual void name_changed(Ino /*dir*/, std::string_view /*name*/) {}
  virtual void inode_changed(Ino /*ino*/) {}
  // Returns once it shows every change that it has heard of.
  virtual void settle() {}
};

using CheckWanted = absl::FunctionRef<Status()>;

// Bulk::remove, told to `front`.
inline Result<Freed> remove_and_tell(Bulk& bulk, const Credentials& who, Ino dir,
                                     std::string_view name, Reach reach, Front& front,
                                     CheckWanted check_wanted) {
  struct Observer final : RemovalObserver {
    Observer(Front& told, CheckWanted asked) : front(told), ask(asked) {}
    Status check_wanted() override { return ask(); }
    void unlinked(Ino ino) override { front.inode_changed(ino); }

    Front& front;
    CheckWanted ask;
  } observer(front, check_wanted);
  Result<Freed> freed = bulk.remove(who, dir, name, reach, observer);
  if (freed.ok()) front.name_changed(dir, name);
  return freed;
}

}  // namespace bigdir::verbs
