#include "fs/posix/new_inode.h"

#include "fs/posix/acl.h"
#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

Status check_symlink_target(std::string_view target) {
  if (target.empty()) return Error(ENOENT);
  if (target.size() > kMaxSymlinkBytes) return Error(ENAMETOOLONG);
  if (target.find('\0') != std::string_view::npos) return Error(EINVAL);
  return {};
}

void inherit_group(const Attr& dir, Attr& child) {
  if ((dir.mode & S_ISGID) == 0) return;
  child.gid = dir.gid;
  if (child.is_directory()) child.mode |= S_ISGID;
}

}  // namespace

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

Result<std::string> inherit(ReadTransaction& tx, const Inode& dir, uint32_t umask, Attr& child) {
  inherit_group(dir.attr, child);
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

void set_first_properties(Mutator& changes, Inode& child, const NewInode& what,
                          std::string_view xattrs) {
  if (S_ISLNK(child.attr.mode)) {
    changes.set_property(child, Property::kSymlinkTarget, what.symlink_target);
  }
  if (!xattrs.empty()) changes.set_property(child, Property::kXattrs, xattrs);
}

}  // namespace bigdir::posix
