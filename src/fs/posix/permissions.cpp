#include "fs/posix/permissions.h"

#include <unistd.h>

#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

Result<bool> is_permitted(ReadTransaction& tx, const Credentials& who, const Inode& inode,
                          int mask) {
  const Attr& attr = inode.attr;
  const auto grants = [&](uint32_t bits) { return (mask & ~bits) == 0; };
  if (who.uid == attr.uid) return who.overrides_own_modes || grants(attr.mode >> 6);
  // As in Linux, an ACL whose mask is empty is not looked at.
  if (inode.has_xattrs && (attr.mode & S_IRWXG) != 0) {
    const std::optional<Acl> acl = TRY(TRY(XattrSet::load(tx, inode)).acl(kAccessAclName));
    if (acl) return acl->grants(who, attr.gid, mask);
  }
  return grants(who.in_group(attr.gid) ? attr.mode >> 3 : attr.mode);
}

}  // namespace

Status check_permission(ReadTransaction& tx, const Credentials& who, const Inode& inode, int mask) {
  if (who.is_root() || TRY(is_permitted(tx, who, inode, mask))) return {};
  return Error(EACCES);
}

Status check_removable(ReadTransaction& tx, const Credentials& who, const Inode& dir,
                       const Inode& child) {
  TRY(check_permission(tx, who, dir, W_OK | X_OK));
  if (is_sticky_for(who, dir.attr) && !who.owns(child.attr)) return Error(EPERM);
  return {};
}

}  // namespace bigdir::posix
