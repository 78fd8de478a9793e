#include "fs/posix/acl.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

constexpr uint32_t kNanosecondsPerSecond = 1'000'000'000;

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

// The inode's encoded xattrs with the access ACL following `mode`. Empty if it has no such ACL.
Result<std::string> xattrs_after_chmod(ReadTransaction& tx, const Inode& inode, uint32_t mode) {
  if (S_ISLNK(inode.attr.mode)) return Error(EOPNOTSUPP);
  XattrSet xattrs = TRY(XattrSet::load(tx, inode));
  std::optional<Acl> acl = TRY(xattrs.acl(kAccessAclName));
  if (!acl) return std::string();
  acl->set_permissions(mode);
  xattrs.set(kAccessAclName, acl->encode());
  return xattrs.encode();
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
  return store_->view([&](ReadTransaction& tx) -> Result<Attr> { return TRY(tx.inode(ino)).attr; });
}

Result<Attr> PosixFilesystem::set_attr(Ino ino, const AttrChange& change) {
  TRY(check_change(change));
  return store_->update([&](WriteTransaction& tx) -> Result<Attr> {
    Inode inode = TRY(change.size ? regular_file(tx, ino) : tx.inode(ino));
    std::string xattrs;
    if (change.mode) xattrs = TRY(xattrs_after_chmod(tx, inode, *change.mode));
    const bool shrinks = change.size && *change.size < inode.attr.size;
    const uint64_t rewritten = shrinks ? cut_page_bytes(*change.size) : 0;
    Mutator& changes = *TRY(
        tx.admit({.bytes = xattrs.size() + rewritten, .frees_space = shrinks, .in_place = true}));

    if (shrinks) TRY(changes.punch(inode, *change.size, inode.attr.size));

    apply_change(change, environment_.now(), inode.attr);
    if (!xattrs.empty()) changes.set_property(inode, Property::kXattrs, xattrs);
    changes.put(inode);
    surveys_.note_change(ino);
    return inode.attr;
  });
}

}  // namespace bigdir::posix
