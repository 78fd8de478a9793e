// The operations on extended attributes, ACLs among them.

#include "fs/posix/acl.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

constexpr std::string_view kUserPrefix = "user.";

bool is_acl_name(std::string_view name) {
  return name == kAccessAclName || name == kDefaultAclName;
}

Status check_xattr_name(const Traits& traits, std::string_view name) {
  if (!traits.xattrs) return Error(EOPNOTSUPP);
  if (name.empty() || name.size() > kMaxXattrNameBytes) return Error(ERANGE);
  if (name.find('\0') != std::string_view::npos) return Error(EINVAL);
  if (is_acl_name(name)) return {};
  for (const std::string_view prefix : {kUserPrefix, {"trusted."}, {"security."}}) {
    if (name == prefix) return Error(EINVAL);
    if (name.starts_with(prefix)) return {};
  }
  return Error(EOPNOTSUPP);
}

Status change_plain_xattr(const Attr& attr, XattrSet& xattrs, std::string_view name,
                          std::optional<std::string_view> value, XattrMode mode) {
  // The modes of other types say who may use a device or a pipe, not who may fill the disk.
  if (name.starts_with(kUserPrefix) && !S_ISREG(attr.mode) && !attr.is_directory()) {
    return Error(EPERM);
  }
  const bool exists = xattrs.get(name).has_value();
  if (exists && mode == XattrMode::kCreate) return Error(EEXIST);
  if (!exists && mode == XattrMode::kReplace) return Error(ENODATA);
  xattrs.set(name, value);
  return {};
}

// As in Linux, it does not matter whether the ACL exists already.
Status change_acl(Attr& attr, XattrSet& xattrs, std::string_view name, std::string_view value) {
  if (S_ISLNK(attr.mode)) return Error(EOPNOTSUPP);
  Result<std::optional<Acl>> parsed = Acl::parse(value);
  const bool removes = parsed.ok() && !parsed->has_value();
  if (name == kDefaultAclName && !attr.is_directory() && !removes) return Error(EACCES);
  std::optional<Acl> acl = TRY(std::move(parsed));
  if (acl && name == kAccessAclName) {
    attr.mode = (attr.mode & ~ACCESSPERMS) | acl->permissions();
    if (!acl->is_extended()) acl.reset();
  }
  xattrs.set(name, acl ? std::optional(acl->encode()) : std::nullopt);
  return {};
}

}  // namespace

Result<std::string> PosixFilesystem::get_xattr(Ino ino, std::string_view name) {
  TRY(check_xattr_name(traits_, name));
  // `ls -l` asks each file for its label, until it hears that the filesystem has none.
  if (name == "security.selinux" && !store_->holds_xattrs() && !traits_.follows) {
    return Error(EOPNOTSUPP);
  }
  return store_->view([&](ReadTransaction& tx) -> Result<std::string> {
    const Inode inode = TRY(tx.inode(ino));
    if (S_ISLNK(inode.attr.mode) && is_acl_name(name)) return Error(EOPNOTSUPP);
    const XattrSet xattrs = TRY(XattrSet::load(tx, inode));
    const std::optional<std::string_view> value = xattrs.get(name);
    if (!value) return Error(ENODATA);
    return std::string(*value);
  });
}

Result<std::vector<std::string>> PosixFilesystem::list_xattrs(Ino ino) {
  using Names = std::vector<std::string>;
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  return store_->view([&](ReadTransaction& tx) -> Result<Names> {
    const Inode inode = TRY(tx.inode(ino));
    return TRY(XattrSet::load(tx, inode)).names();
  });
}

Status PosixFilesystem::set_xattr(Ino ino, std::string_view name, std::string_view value,
                                  XattrMode mode) {
  if (value.size() > kMaxXattrValueBytes) return Error(E2BIG);
  return change_xattr(ino, name, value, mode);
}

Status PosixFilesystem::remove_xattr(Ino ino, std::string_view name) {
  return change_xattr(ino, name, std::nullopt, XattrMode::kReplace);
}

Status PosixFilesystem::change_xattr(Ino ino, std::string_view name,
                                     std::optional<std::string_view> value, XattrMode mode) {
  TRY(check_xattr_name(traits_, name));
  return store_->update([&](WriteTransaction& tx) -> Status {
    Inode inode = TRY(tx.inode(ino));
    XattrSet xattrs = TRY(XattrSet::load(tx, inode));
    TRY(is_acl_name(name) ? change_acl(inode.attr, xattrs, name, value.value_or(""))
                          : change_plain_xattr(inode.attr, xattrs, name, value, mode));
    return store_xattrs(tx, inode, xattrs, /*frees_space=*/!value);
  });
}

Result<std::vector<Xattr>> PosixFilesystem::get_xattrs(Ino ino) {
  using Xattrs = std::vector<Xattr>;
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  return store_->view([&](ReadTransaction& tx) -> Result<Xattrs> {
    const Inode inode = TRY(tx.inode(ino));
    const XattrSet stored = TRY(XattrSet::load(tx, inode));
    Xattrs all;
    for (const std::string& name : stored.names()) {
      all.push_back({name, std::string(*stored.get(name))});
    }
    return all;
  });
}

Result<std::vector<Status>> PosixFilesystem::set_xattrs(Ino ino, std::span<const Xattr> xattrs) {
  using Outcomes = std::vector<Status>;
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  return store_->update([&](WriteTransaction& tx) -> Result<Outcomes> {
    Inode inode = TRY(tx.inode(ino));
    XattrSet stored = TRY(XattrSet::load(tx, inode));
    const auto set = [&](const Xattr& xattr) -> Status {
      const auto& [name, value] = xattr;
      TRY(check_xattr_name(traits_, name));
      if (value.size() > kMaxXattrValueBytes) return Error(E2BIG);
      return is_acl_name(name)
                 ? change_acl(inode.attr, stored, name, value)
                 : change_plain_xattr(inode.attr, stored, name, value, XattrMode::kSet);
    };
    Outcomes outcomes;
    for (const Xattr& xattr : xattrs) outcomes.push_back(set(xattr));
    if (!stored.encode().ok()) return Error(E2BIG, "they are more than one file can have");
    TRY(store_xattrs(tx, inode, stored, /*frees_space=*/false));
    return outcomes;
  });
}

Status PosixFilesystem::store_xattrs(WriteTransaction& tx, Inode& inode, const XattrSet& xattrs,
                                     bool frees_space) {
  const std::string encoded = TRY(xattrs.encode());
  Mutator& changes = *TRY(tx.admit({.bytes = encoded.size(), .frees_space = frees_space}));

  changes.set_property(inode, Property::kXattrs, encoded);
  inode.attr.ctime = environment_.now();
  changes.put(inode);
  surveys_.note_change(inode.ino());
  return {};
}

}  // namespace bigdir::posix
