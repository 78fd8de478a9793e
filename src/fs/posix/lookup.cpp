// Finding inodes, by name and by number.

#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// Whether a path from the root leads to it. A file that has had two names does not know where its
// last one is, so it may seem to have one until a removed tree has been freed.
Result<bool> has_a_path(ReadTransaction& tx, const Inode& inode) {
  if (inode.attr.links == 0) return false;
  Result<Inode> found = tx.inode(inode.parent);
  if (!inode.attr.is_directory() &&
      (found.is(Error::kNoInode) || (found.ok() && found->holds_linked_file))) {
    return true;
  }
  return TRY(climb_to(tx, TRY(found), kRootIno)).ino() == kRootIno;
}

}  // namespace

Result<Inode> PosixFilesystem::live_directory(ReadTransaction& tx, const Caller& caller, Ino ino,
                                              int mask) {
  Result<Inode> dir = reclaimer_.is_detached(ino) ? Error(ENOENT) : tx.inode(ino);
  if (!dir.ok()) return dir;
  if (!dir->attr.is_directory()) {
    dir = Error(ENOTDIR);
  } else if (const Status permitted = check_permission(tx, caller, *dir, mask); !permitted.ok()) {
    dir = permitted.error();
  } else if (dir->attr.links == 0) {
    dir = Error(ENOENT);
  }
  return dir;
}

Result<Attr> PosixFilesystem::lookup(const Caller& caller, Ino dir, std::string_view name) {
  return store().view([&](ReadTransaction& tx) -> Result<Attr> {
    const Inode parent = TRY(live_directory(tx, caller, dir));
    const Attr attr = TRY(inode_named(tx, parent, name)).attr;
    count_lookup(caller, attr.ino);
    return attr;
  });
}

Result<Attr> PosixFilesystem::lookup_number(Ino ino) {
  // The transaction does not give kNoInode itself, or a follower would look for the file in its
  // past.
  Result<Attr> attr = store().view([&](ReadTransaction& tx) -> Result<Attr> {
    Result<Inode> found = tx.inode(ino);
    if (found.is(Error::kNoInode)) return Error(ENOENT);
    const Inode inode = TRY(found);
    if (!TRY(has_a_path(tx, inode))) return Error(ENOENT);
    state_.references.add(ino);
    return inode.attr;
  });
  return attr.code() == ENOENT ? Error(Error::kNoInode) : attr;
}

Result<Attr> PosixFilesystem::look_up_pinned(Ino ino) {
  return store().view([&](ReadTransaction& tx) -> Result<Attr> {
    const Attr attr = TRY(tx.inode(ino)).attr;
    state_.references.add(ino);
    return attr;
  });
}

Result<Attr> PosixFilesystem::lookup_damaged(const Caller& caller, Ino dir, std::string_view name) {
  return store().view([&](ReadTransaction& tx) -> Result<Attr> {
    const Inode parent = TRY(live_directory(tx, caller, dir));
    const Entry entry = TRY(existing_entry(tx, parent, name));
    const Result<Inode> inode = tx.inode(entry.ino);
    if (!inode.ok() && !inode.is(Error::kDamage)) return inode.error();
    if (inode.ok()) return Error(EIO);
    count_lookup(caller, entry.ino);
    return Attr{.ino = entry.ino,
                .mode = uint32_t{raw(entry.type)} << 12,
                .links = 1,
                .lifetime = {Duration::zero()}};
  });
}

}  // namespace bigdir::posix
