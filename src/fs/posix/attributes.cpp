#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

bool means_now(Time time) { return time.nanoseconds == kTimeNow.nanoseconds; }

Status check_change(const AttrChange& change) {
  for (const std::optional<Time>& time : {change.atime, change.mtime, change.ctime}) {
    if (time && !means_now(*time) && time->nanoseconds >= kNanosecondsPerSecond) {
      return Error(EINVAL);
    }
  }
  if (change.size > kMaxFileBytes) return Error(EFBIG);
  return {};
}

// The inode's encoded xattrs after `change`, if they differ. The access ACL follows the mode, and a
// change of contents or owner takes away the file's capabilities.
Result<std::optional<std::string>> xattrs_after(ReadTransaction& tx, const Caller& caller,
                                                const Inode& inode, const AttrChange& change,
                                                bool changes_owner) {
  const bool loses_capabilities =
      !caller.is_checked && !inode.attr.is_directory() && (change.size || changes_owner);
  if (!change.mode && !loses_capabilities) return std::nullopt;
  XattrSet xattrs = TRY(XattrSet::load(tx, inode));
  const bool had_capabilities = loses_capabilities && xattrs.erase(kCapabilityXattr);
  std::optional<Acl> acl = change.mode ? TRY(xattrs.acl(kAccessAclName)) : std::nullopt;
  if (!acl && !had_capabilities) return std::nullopt;
  if (acl) {
    acl->set_permissions(*change.mode);
    xattrs.set(kAccessAclName, acl->encode());
  }
  return TRY(xattrs.encode());
}

void apply_change(const AttrChange& change, Time now, Attr& attr) {
  const auto resolved = [&](Time time) { return means_now(time) ? now : time; };
  if (change.mode) attr.mode = (attr.mode & S_IFMT) | (*change.mode & kPermissionBits);
  attr.uid = change.uid.value_or(attr.uid);
  attr.gid = change.gid.value_or(attr.gid);
  attr.size = change.size.value_or(attr.size);
  attr.atime = resolved(change.atime.value_or(attr.atime));
  attr.mtime = resolved(change.mtime.value_or(change.size ? now : attr.mtime));
  attr.ctime = resolved(change.ctime.value_or(now));
}

}  // namespace

Result<Attr> PosixFilesystem::get_attr(Ino ino) {
  return store().view([&](ReadTransaction& tx) -> Result<Attr> { return TRY(tx.inode(ino)).attr; });
}

Result<Attr> PosixFilesystem::set_attr(const Caller& caller, Ino ino, const AttrChange& wanted) {
  TRY(check_change(wanted));
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Result<Attr> {
    TRY(update.claim(ino));
    Inode inode = TRY(wanted.size ? regular_file(tx, ino) : tx.inode(ino));
    if (wanted.mode && S_ISLNK(inode.attr.mode)) return Error(EOPNOTSUPP);
    const AttrChange change = TRY(permitted_change(tx, caller, inode, wanted));
    const auto xattrs = TRY(xattrs_after(tx, caller, inode, change, is_chown(wanted)));
    const bool shrinks = change.size && *change.size < inode.attr.size;
    const uint64_t bytes =
        (xattrs ? xattrs->size() : 0) + (shrinks ? cut_page_bytes(*change.size) : 0);
    if (change.size && !state_.quotas.empty()) TRY(state_.quotas.check_write(tx, inode, 0, 0));
    Editor editor = TRY(update.admit({.bytes = bytes, .frees_space = shrinks, .in_place = true}));

    const Totals before = weight_of(inode.attr);
    if (shrinks) TRY(editor.store.punch(inode, *change.size, inode.attr.size));

    apply_change(change, editor.now(), inode.attr);
    if (xattrs) editor.store.set_property(inode, Property::kXattrs, *xattrs);
    change.size ? editor.put_contents(inode, before) : editor.put(inode);
    state_.tree_checks.note_change(inode);
    return inode.attr;
  });
}

Status PosixFilesystem::access(const Caller& caller, Ino ino, int mask) {
  return store().view([&](ReadTransaction& tx) -> Status {
    return check_access(tx, caller, TRY(tx.inode(ino)), mask);
  });
}

Status PosixFilesystem::check_access(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                                     int mask) const {
  const uint32_t mode = inode.attr.mode;
  const bool is_stored = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
  if ((mask & W_OK) != 0 && traits_.read_only && is_stored) return Error(EROFS);
  return check_permission(tx, caller, inode, mask);
}

}  // namespace bigdir::posix
