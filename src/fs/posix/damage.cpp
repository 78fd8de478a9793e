#include "fs/posix/damage.h"

#include "fs/posix/rules.h"

namespace bigdir::posix {

Inode placeholder(Ino ino, FileType type, Ino parent) {
  constexpr uint64_t kVeryMany = uint64_t{1} << 60;
  const bool is_directory = type == FileType::kDirectory;
  return {.attr = {.ino = ino,
                   .mode = uint32_t{raw(type)} << 12,
                   .links = is_directory ? INT32_MAX : 1U,
                   .size = kVeryMany,
                   .blocks = 1},
          .parent = parent,
          .has_xattrs = true,
          .holds_linked_file = is_directory,
          .entries = is_directory ? kVeryMany : 0,
          .next_stamp = is_directory ? Stamp{kVeryMany} : kFirstStamp};
}

Result<Target> target_of(ReadTransaction& tx, const Inode& dir, const Entry& entry) {
  Result<Inode> found = inode_of(tx, dir.ino(), entry);
  if (found.ok()) return Target{found.take()};
  if (!found.is(Error::kNoInode) && !found.is(Error::kDamage)) return found.error();

  const Result<Inode> stored = tx.inode(entry.ino);
  const bool is_lost = stored.is(Error::kDamage);
  if (!stored.ok() && !is_lost && !stored.is(Error::kNoInode)) return stored.error();
  Target target{placeholder(entry.ino, entry.type, dir.ino()), Target::State::kLost};
  if (!is_lost || (entry.type != FileType::kDirectory && dir.holds_linked_file)) {
    target.state = Target::State::kUnknown;
    target.inode.entries = 0;
  }
  return target;
}

Result<bool> has_entries(ReadTransaction& tx, const Inode& dir) {
  if (dir.entries == 0) return false;
  bool any = false;
  TRY(ignoring_damage(
      tx.list(dir, kListingStart, dir.next_stamp, [&](const Entry&) -> Result<bool> {
        any = true;
        return false;
      })));
  return any;
}

}  // namespace bigdir::posix
