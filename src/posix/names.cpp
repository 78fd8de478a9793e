// Finding names and making them.

#include "posix/acl.h"
#include "posix/posix_filesystem.h"
#include "posix/rules.h"
#include "posix/xattr_set.h"

namespace bigdir::posix {
namespace {

Status check_symlink_target(std::string_view target) {
  if (target.empty()) return Error(ENOENT);
  if (target.size() > kMaxSymlinkBytes) return Error(ENAMETOOLONG);
  if (target.find('\0') != std::string_view::npos) return Error(EINVAL);
  return {};
}

// The attributes that follow from the request alone.
Result<Attr> requested_attr(const Caller& caller, const NewInode& what) {
  Attr attr{.mode = what.mode & (S_IFMT | kPermissionBits),
            .links = 1,
            .uid = caller.uid,
            .gid = caller.gid};
  switch (attr.mode & S_IFMT) {
    case 0:
      attr.mode |= S_IFREG;
      return attr;
    case S_IFDIR:
      attr.mode &= ~(S_ISUID | S_ISGID);
      attr.links = 2;
      return attr;
    case S_IFLNK:
      TRY(check_symlink_target(what.symlink_target));
      attr.mode = S_IFLNK | ACCESSPERMS;
      attr.size = what.symlink_target.size();
      return attr;
    case S_IFCHR:
    case S_IFBLK:
      attr.device = what.device;
      return attr;
    case S_IFREG:
    case S_IFIFO:
    case S_IFSOCK:
      return attr;
    default:
      return Error(EINVAL);
  }
}

void inherit_group(const Attr& dir, Attr& child) {
  if ((dir.mode & S_ISGID) == 0) return;
  child.gid = dir.gid;
  if (child.is_directory()) child.mode |= S_ISGID;
}

// Narrows the child's mode by the directory's default ACL, or else by the umask. Returns the
// child's encoded xattrs.
Result<std::string> inherit_permissions(Transaction& tx, const Inode& dir, uint32_t umask,
                                        Attr& child) {
  if (S_ISLNK(child.mode)) return std::string();
  std::optional<Acl> acl = TRY(TRY(XattrSet::load(tx, dir)).acl(kDefaultAclName));
  if (!acl) {
    child.mode &= ~(umask & ACCESSPERMS);
    return std::string();
  }

  XattrSet inherited;
  if (child.is_directory()) inherited.set(kDefaultAclName, acl->encode());
  child.mode &= acl->permissions() | ~ACCESSPERMS;
  acl->set_permissions(child.mode);
  if (acl->is_extended()) inherited.set(kAccessAclName, acl->encode());
  return inherited.encode();
}

// The directory that must be told that `file` is getting a second link, besides the one that gets
// it. Once a file has had two, its `parent` may be gone, but its directories are all flagged.
Result<std::optional<Inode>> unflagged_first_home(Transaction& tx, const Inode& file, Ino new_dir) {
  if (file.attr.links > 1 || file.parent == new_dir) return std::nullopt;
  Result<Inode> found = tx.inode(file.parent);
  if (found.code() == ESTALE) return std::nullopt;
  const Inode home = TRY(found);
  if (home.holds_linked_file) return std::nullopt;
  return home;
}

}  // namespace

Result<Attr> PosixFilesystem::lookup(Ino dir, std::string_view name) {
  return transact<Attr>([&](Transaction& tx) -> Result<Attr> {
    const Inode parent = TRY(live_directory(tx, dir));
    Ino ino = name == "." ? dir : parent.parent;
    if (!is_dots(name)) ino = TRY(existing_entry(tx, parent, name)).ino;
    const Attr attr = TRY(tx.inode(ino)).attr;
    holds_.add(ino);
    return attr;
  });
}

Result<Attr> PosixFilesystem::make(const Caller& caller, Ino dir, std::string_view name,
                                   const NewInode& what) {
  const Attr requested = TRY(requested_attr(caller, what));
  return transact<Attr>([&](Transaction& tx) -> Result<Attr> {
    Inode parent = TRY(live_directory(tx, dir));
    TRY(check_absent(tx, parent, name));
    if (requested.is_directory() && parent.attr.links >= options_.max_links) return Error(EMLINK);
    Inode child{.attr = requested};
    inherit_group(parent.attr, child.attr);
    const std::string xattrs = TRY(inherit_permissions(tx, parent, caller.umask, child.attr));
    TRY(tx.admit({.bytes = child.attr.size + xattrs.size()}));

    const Time now = environment_.now();
    child.attr.ino = tx.new_ino();
    child.attr.atime = child.attr.mtime = now;
    if (S_ISLNK(child.attr.mode)) {
      tx.set_property(child, Property::kSymlinkTarget, what.symlink_target);
    }
    if (!xattrs.empty()) tx.set_property(child, Property::kXattrs, xattrs);
    tx.add_entry(parent, name, child.ino(), child.attr.type());
    note_arrival(parent, child, now);
    tx.put(child);
    tx.put(parent);
    holds_.add(child.ino());
    return child.attr;
  });
}

Result<Attr> PosixFilesystem::link(Ino ino, Ino dir, std::string_view name) {
  return transact<Attr>([&](Transaction& tx) -> Result<Attr> {
    Inode file = TRY(tx.inode(ino));
    Inode parent = TRY(live_directory(tx, dir));
    TRY(check_absent(tx, parent, name));
    if (file.attr.is_directory()) return Error(EPERM);
    if (file.attr.links == 0) return Error(ENOENT);
    if (file.attr.links >= options_.max_links) return Error(EMLINK);
    std::optional<Inode> first_home = TRY(unflagged_first_home(tx, file, dir));
    TRY(tx.admit({}));

    tx.add_entry(parent, name, ino, file.attr.type());
    ++file.attr.links;
    note_arrival(parent, file, environment_.now());
    tx.put(file);
    tx.put(parent);
    if (first_home) {
      first_home->holds_linked_file = true;
      tx.put(*first_home);
    }
    holds_.add(ino);
    return file.attr;
  });
}

}  // namespace bigdir::posix
