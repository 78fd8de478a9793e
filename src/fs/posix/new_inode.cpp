#include "fs/posix/new_inode.h"

#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

bool is_device(uint32_t mode) { return S_ISCHR(mode) || S_ISBLK(mode); }

// As in mknod(2), no type means a regular file.
uint32_t type_bits(const NewInode& what) {
  return (what.mode & S_IFMT) == 0 ? S_IFREG : what.mode & S_IFMT;
}

}  // namespace

Status check_request(const NewInode& what) {
  const uint32_t type = type_bits(what);
  if (what.contents.size() > (S_ISREG(type) ? kSmallFileBytes : 0)) return Error(EINVAL);
  if (S_ISREG(type) || S_ISDIR(type) || S_ISFIFO(type) || S_ISSOCK(type) || is_device(type)) {
    return {};
  }
  const std::string_view target = what.symlink_target;
  if (!S_ISLNK(type) || target.find('\0') != std::string_view::npos) return Error(EINVAL);
  if (target.empty()) return Error(ENOENT);
  return target.size() > kMaxSymlinkBytes ? Error(ENAMETOOLONG) : Status();
}

Status PendingInode::prepare(ReadTransaction& tx, const Caller& caller, const Inode& dir) {
  Attr& attr = inode.attr;
  attr.mode = type_bits(what_) | (what_.mode & kPermissionBits);
  attr.links = attr.is_directory() ? 2 : 1;
  const bool inherits_group = (dir.attr.mode & S_ISGID) != 0;
  attr.uid = caller.uid;
  attr.gid = inherits_group ? dir.attr.gid : caller.gid;
  if (S_ISLNK(attr.mode)) {
    attr.mode = S_IFLNK | ACCESSPERMS;
    attr.size = what_.symlink_target.size();
  } else if (is_device(attr.mode)) {
    attr.device = what_.device;
    const bool is_whiteout = S_ISCHR(attr.mode) && attr.device == 0;
    if (!is_whiteout && !caller.can(CAP_MKNOD)) return Error(EPERM);
  }

  if (const std::optional<Original>& original = what_.original) {
    // It is as if the caller changed the owner first, and then the mode.
    const bool is_own =
        original->uid == attr.uid && (original->gid == attr.gid || caller.in_group(original->gid));
    if (!is_own && !(caller.can(CAP_CHOWN) && caller.can(CAP_FOWNER))) return Error(EPERM);
    attr.uid = original->uid;
    attr.gid = original->gid;
  } else if (attr.is_directory()) {
    attr.mode = (attr.mode & ~kSetIdBits) | (inherits_group ? S_ISGID : 0);
  }
  // Creating a file checks a set-gid bit only beside the group's x, but chmod always does.
  const bool checks_set_gid = !attr.is_directory() && (what_.original || runs_as_group(attr.mode));
  if (checks_set_gid && !caller.may_set_gid(attr.gid)) attr.mode &= ~S_ISGID;
  return what_.original || S_ISLNK(attr.mode) ? Status() : inherit_acl(tx, dir, caller.umask);
}

Status PendingInode::inherit_acl(ReadTransaction& tx, const Inode& dir, uint32_t umask) {
  uint32_t& mode = inode.attr.mode;
  std::optional<Acl> acl;
  if (dir.has_xattrs) acl = TRY(TRY(XattrSet::load(tx, dir)).acl(kDefaultAclName));
  if (!acl) {
    mode &= ~(umask & ACCESSPERMS);
    return {};
  }

  XattrSet inherited;
  if (S_ISDIR(mode)) inherited.set(kDefaultAclName, acl->encode());
  mode &= acl->permissions() | ~ACCESSPERMS;
  acl->set_permissions(mode);
  if (acl->is_extended()) inherited.set(kAccessAclName, acl->encode());
  xattrs_ = TRY(inherited.encode());
  return {};
}

Status PendingInode::create(Editor& editor) {
  Mutator& store = editor.store;
  inode.attr.ino = store.new_ino();
  if (!what_.contents.empty()) {
    store.put(inode);
    if (Status written = store.write(inode, 0, what_.contents); !written.ok()) {
      store.destroy(inode);
      return written;
    }
  }
  if (S_ISLNK(inode.attr.mode)) {
    store.set_property(inode, Property::kSymlinkTarget, what_.symlink_target);
  }
  if (!xattrs_.empty()) store.set_property(inode, Property::kXattrs, xattrs_);
  inode.attr.atime = what_.original ? what_.original->atime : editor.now();
  inode.attr.mtime = what_.original ? what_.original->mtime : editor.now();
  inode.attr.ctime = editor.now();
  return {};
}

}  // namespace bigdir::posix
