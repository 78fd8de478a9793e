#include "fs/posix/permissions.h"

#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

bool capabilities_grant(const Caller& caller, const Attr& attr, int mask) {
  const int readable = attr.is_directory() ? R_OK | X_OK : R_OK;
  if ((mask & ~readable) == 0 && caller.can(CAP_DAC_READ_SEARCH)) return true;
  // Not even root runs a file that nobody may run.
  const bool is_runnable = attr.is_directory() || (attr.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
  return caller.can(CAP_DAC_OVERRIDE) && (is_runnable || (mask & X_OK) == 0);
}

bool may_chown(const Caller& caller, const Attr& attr, const AttrChange& change) {
  if (caller.can(CAP_CHOWN) || (!change.uid && !change.gid)) return true;
  const uint32_t gid = change.gid.value_or(attr.gid);
  return caller.uid == attr.uid && change.uid.value_or(attr.uid) == attr.uid &&
         (gid == attr.gid || caller.in_group(gid));
}

}  // namespace

Result<bool> is_permitted(ReadTransaction& tx, const Caller& caller, const Inode& inode, int mask) {
  const Attr& attr = inode.attr;
  if (capabilities_grant(caller, attr, mask)) return true;
  const auto grants = [&](uint32_t bits) { return (mask & ~bits) == 0; };
  if (caller.uid == attr.uid) return caller.overrides_own_modes || grants(attr.mode >> 6);
  // As in Linux, an ACL whose mask is empty is not looked at.
  if (inode.has_xattrs && (attr.mode & S_IRWXG) != 0) {
    const std::optional<Acl> acl = TRY(TRY(XattrSet::load(tx, inode)).acl(kAccessAclName));
    if (acl) return acl->grants(caller, attr.gid, mask);
  }
  return grants(caller.in_group(attr.gid) ? attr.mode >> 3 : attr.mode);
}

Status check_removable(ReadTransaction& tx, const Caller& caller, const Inode& dir,
                       const Inode& child) {
  TRY(check_permission(tx, caller, dir, W_OK | X_OK));
  if (is_sticky_for(caller, dir.attr) && !caller.owns(child.attr)) return Error(EPERM);
  return {};
}

Status check_linkable(ReadTransaction& tx, const Caller& caller, const Inode& file) {
  if (caller.owns(file.attr)) return {};
  const uint32_t mode = file.attr.mode;
  const bool is_plain = S_ISREG(mode) && (mode & S_ISUID) == 0 && !runs_as_group(mode);
  if (is_plain && TRY(is_permitted(tx, caller, file, R_OK | W_OK))) return {};
  return Error(EPERM);
}

Status check_xattr_permission(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                              std::string_view name, int mask) {
  const Attr& attr = inode.attr;
  const bool writes = mask == W_OK;
  if (name.starts_with(kUserPrefix)) {
    // The modes of other types say who may use a device or a pipe, not who may fill the disk.
    if (!S_ISREG(attr.mode) && !attr.is_directory()) return Error(writes ? EPERM : ENODATA);
    if (writes && attr.is_directory() && is_sticky_for(caller, attr)) return Error(EPERM);
    return check_permission(tx, caller, inode, mask);
  }
  if (!may_list_xattr(caller, name)) return Error(writes ? EPERM : ENODATA);
  const int needed = name == kCapabilityXattr ? CAP_SETFCAP : CAP_SYS_ADMIN;
  if (writes && name.starts_with(kSecurityPrefix) && !caller.can(needed)) return Error(EPERM);
  return {};
}

bool may_list_xattr(const Caller& caller, std::string_view name) {
  return !name.starts_with(kTrustedPrefix) || caller.can(CAP_SYS_ADMIN);
}

Result<AttrChange> permitted_change(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                                    AttrChange change) {
  if (caller.is_checked) return change;
  const Attr& attr = inode.attr;
  // A writer may set both times to the present, as writing would.
  const bool touches = change.atime == kTimeNow && change.mtime == kTimeNow && !change.ctime;
  const bool sets_times = !touches && (change.atime || change.mtime || change.ctime);
  if ((change.size && !change.is_ftruncate) || (touches && !caller.owns(attr))) {
    TRY(check_permission(tx, caller, inode, W_OK));
  }

  if (is_chown(change) && !change.mode && !attr.is_directory()) {
    if (const uint32_t mode = caller.mode_after_chown(attr); mode != attr.mode) change.mode = mode;
  }
  if (!may_chown(caller, attr, change) || ((change.mode || sets_times) && !caller.owns(attr))) {
    return Error(EPERM);
  }
  if (change.mode && !caller.may_set_gid(change.gid.value_or(attr.gid))) *change.mode &= ~S_ISGID;

  if (change.size && !change.mode) {
    if (const uint32_t mode = caller.mode_after_write(attr); mode != attr.mode) change.mode = mode;
  }
  return change;
}

}  // namespace bigdir::posix
