// Finding names and making them.

#include "fs/posix/new_inode.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// The directory that must be told that `file` is getting a second link, besides the one that gets
// it. Once a file has had two, its `parent` may be gone, but its directories are all flagged.
Result<std::optional<Inode>> unflagged_first_home(ReadTransaction& tx, const Inode& file,
                                                  Ino new_dir) {
  if (file.attr.links != 1 || file.parent == new_dir) return std::nullopt;
  Result<Inode> found = tx.inode(file.parent);
  if (found.is(Error::kNoInode)) return std::nullopt;
  const Inode home = TRY(found);
  if (home.holds_linked_file) return std::nullopt;
  return home;
}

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

Result<Attr> PosixFilesystem::lookup(Ino dir, std::string_view name) {
  return store_->view([&](ReadTransaction& tx) -> Result<Attr> {
    const Inode parent = TRY(attached_directory(tx, dir));
    const Attr attr = TRY(inode_named(tx, parent, name)).attr;
    references_.add(attr.ino);
    return attr;
  });
}

Result<Attr> PosixFilesystem::lookup_number(Ino ino) {
  // The step does not give ESTALE itself, or a follower would look for the file in its past.
  Result<Attr> attr = store_->view([&](ReadTransaction& tx) -> Result<Attr> {
    Result<Inode> found = tx.inode(ino);
    if (found.is(Error::kNoInode)) return Error(ENOENT);
    const Inode inode = TRY(found);
    if (!TRY(has_a_path(tx, inode))) return Error(ENOENT);
    references_.add(ino);
    return inode.attr;
  });
  return attr.code() == ENOENT ? Error(Error::kNoInode) : attr;
}

Result<Attr> PosixFilesystem::stand_in(Ino dir, std::string_view name) {
  return store_->view([&](ReadTransaction& tx) -> Result<Attr> {
    const Inode parent = TRY(attached_directory(tx, dir));
    const Entry entry = TRY(existing_entry(tx, parent, name));
    const Result<Inode> inode = tx.inode(entry.ino);
    if (!inode.ok() && !inode.is(Error::kDamage)) return inode.error();
    if (inode.ok()) return Error(EIO);
    references_.add(entry.ino);
    return Attr{.ino = entry.ino,
                .mode = uint32_t{raw(entry.type)} << 12,
                .links = 1,
                .lifetime = {Duration::zero()}};
  });
}

Result<Attr> PosixFilesystem::make(const Caller& caller, Ino dir, std::string_view name,
                                   const NewInode& what) {
  const Attr requested = TRY(requested_attr(caller, what));
  return store_->update([&](WriteTransaction& tx) -> Result<Attr> {
    tx.prefetch(dir, name);
    Inode parent = TRY(attached_directory(tx, dir));
    TRY(check_absent(tx, parent, name));
    if (requested.is_directory() && parent.attr.links >= options_.max_links) return Error(EMLINK);
    Inode child{.attr = requested};
    const std::string xattrs = TRY(inherit(tx, parent, caller.umask, child.attr));
    Mutator& changes = *TRY(tx.admit({.bytes = child.attr.size + xattrs.size()}));

    const Time now = environment_.now();
    child.attr.ino = changes.new_ino();
    child.attr.atime = child.attr.mtime = now;
    set_first_properties(changes, child, what, xattrs);
    changes.add_entry(parent, name, child.ino(), child.attr.type());
    note_arrival(parent, child, now);
    changes.put(child);
    changes.put(parent);
    references_.add(child.ino());
    surveys_.note_change(dir);
    return child.attr;
  });
}

Result<CreatedFile> PosixFilesystem::create_unnamed(const Caller& caller, Ino dir, uint32_t mode,
                                                    int /*flags*/) {
  const NewInode what{.mode = S_IFREG | (mode & kPermissionBits)};
  const Ino ino = TRY(draft(Credentials(), dir, {.owner = caller, .what = what}));
  const Result<Attr> attr = get_attr(ino);
  if (attr.ok()) return CreatedFile{.attr = *attr};
  forget(ino, 1);
  return attr.error();
}

Result<Attr> PosixFilesystem::link(Ino ino, Ino dir, std::string_view name) {
  return store_->update([&](WriteTransaction& tx) -> Result<Attr> {
    Inode file = TRY(tx.inode(ino));
    Inode parent = TRY(attached_directory(tx, dir));
    TRY(check_absent(tx, parent, name));
    Mutator& changes = *TRY(count_new_link(tx, file, dir));

    changes.add_entry(parent, name, ino, file.attr.type());
    note_arrival(parent, file, environment_.now());
    changes.put(file);
    changes.put(parent);
    references_.add(ino);
    surveys_.note_change(dir);
    return file.attr;
  });
}

Result<Mutator*> PosixFilesystem::count_new_link(WriteTransaction& tx, Inode& file, Ino new_dir) {
  if (file.attr.is_directory()) return Error(EPERM);
  if (file.attr.links == 0 && !is_draft(file)) return Error(ENOENT);
  if (file.attr.links >= options_.max_links) return Error(EMLINK);
  std::optional<Inode> first_home = TRY(unflagged_first_home(tx, file, new_dir));
  Mutator& changes = *TRY(tx.admit({}));

  if (is_draft(file)) {
    changes.remove_orphan(file.ino());
    references_.note_named(file.ino());
  }
  ++file.attr.links;
  if (first_home) {
    first_home->holds_linked_file = true;
    changes.put(*first_home);
    surveys_.note_change(first_home->ino());
  }
  return &changes;
}

}  // namespace bigdir::posix
