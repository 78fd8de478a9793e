#include "fs/posix/rules.h"

#include <bit>

namespace bigdir::posix {

Result<Inode> regular_file(ReadTransaction& tx, Ino ino) {
  Result<Inode> file = tx.inode(ino);
  if (!file.ok() || S_ISREG(file->attr.mode)) return file;
  return Error(file->attr.is_directory() ? EISDIR : EINVAL);
}

Result<std::optional<Entry>> find_entry(ReadTransaction& tx, const Inode& dir,
                                        std::string_view name) {
  TRY(check_name(name));
  return tx.find(dir, name);
}

Result<Entry> existing_entry(ReadTransaction& tx, const Inode& dir, std::string_view name) {
  const std::optional<Entry> entry = TRY(find_entry(tx, dir, name));
  if (!entry) return Error(ENOENT);
  return *entry;
}

Result<Inode> inode_of(ReadTransaction& tx, Ino dir, const Entry& entry) {
  Result<Inode> inode = tx.inode(entry.ino);
  const auto agrees = [&] {
    return inode->attr.type() == entry.type && inode->attr.links > 0 &&
           (entry.type != FileType::kDirectory || (inode->parent == dir && entry.ino != dir));
  };
  if (inode.ok() && !agrees()) inode = Error(Error::kDamage, "a name does not match its inode");
  return inode;
}

Result<Inode> inode_named(ReadTransaction& tx, const Inode& dir, std::string_view name) {
  if (is_dots(name)) return tx.inode(name == "." ? dir.ino() : dir.parent);
  return inode_of(tx, dir.ino(), TRY(existing_entry(tx, dir, name)));
}

// Damage could make the parents a cycle, which Brent's algorithm detects.
Result<Inode> climb_to(ReadTransaction& tx, Inode dir, Ino ancestor) {
  Ino landmark = kNoIno;
  for (uint64_t steps = 1; dir.ino() != ancestor && dir.ino() != kRootIno && dir.attr.links > 0;
       ++steps) {
    if (dir.ino() == landmark) return Error(EIO, "a directory is its own ancestor");
    if (std::has_single_bit(steps)) landmark = dir.ino();
    dir = TRY(tx.inode(dir.parent));
  }
  return dir;
}

Result<std::vector<Ino>> path_upwards(ReadTransaction& tx, Ino dir,
                                      absl::FunctionRef<bool(Ino)> is_goal) {
  std::vector<Ino> path{dir};
  while (path.back() != kRootIno && !is_goal(path.back())) {
    Result<Inode> found = tx.inode(path.back());
    if (found.is(Error::kDamage, Error::kNoInode)) break;
    const Inode inode = TRY(found);
    // A cycle leads back to the middle of the path in the end.
    if (inode.attr.links == 0 || inode.parent == path[path.size() / 2]) break;
    path.push_back(inode.parent);
  }
  return path;
}

Result<Ino> next_removed_tree(ReadTransaction& tx, Ino after) {
  while ((after = TRY(tx.next_orphan(after))) != kNoIno) {
    Result<Inode> orphan = tx.inode(after);
    if (orphan.is(Error::kDamage, Error::kNoInode)) continue;
    if (TRY(orphan).entries > 0 && orphan->attr.links == 0) break;
  }
  return after;
}

}  // namespace bigdir::posix
