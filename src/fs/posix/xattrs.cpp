// The operations on extended attributes, ACLs among them.

#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

bool is_acl_name(std::string_view name) {
  return name == kAccessAclName || name == kDefaultAclName;
}

Status check_xattr_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxXattrNameBytes) return Error(ERANGE);
  if (name.find('\0') != std::string_view::npos) return Error(EINVAL);
  if (is_acl_name(name)) return {};
  for (const std::string_view prefix : {kUserPrefix, kTrustedPrefix, kSecurityPrefix}) {
    if (name == prefix) return Error(EINVAL);
    if (name.starts_with(prefix)) return {};
  }
  return Error(EOPNOTSUPP);
}

// As in Linux, it does not matter whether the ACL exists already.
Result<bool> change_acl(const Caller& caller, Attr& attr, XattrSet& xattrs, std::string_view name,
                        std::string_view value) {
  if (S_ISLNK(attr.mode)) return Error(EOPNOTSUPP);
  Result<std::optional<Acl>> parsed = Acl::parse(value);
  const bool removes = parsed.ok() && !parsed->has_value();
  if (name == kDefaultAclName && !attr.is_directory()) {
    return removes ? Result<bool>(false) : Error(EACCES);
  }
  if (!caller.owns(attr)) return Error(EPERM);
  std::optional<Acl> acl = TRY(std::move(parsed));
  if (acl && name == kAccessAclName) {
    attr.mode = (attr.mode & ~ACCESSPERMS) | acl->permissions();
    if (!caller.may_set_gid(attr.gid)) attr.mode &= ~S_ISGID;
    if (!acl->is_extended()) acl.reset();
  }
  xattrs.set(name, acl ? std::optional(acl->encode()) : std::nullopt);
  return true;
}

// Sets one of `xattrs`, or removes it if there is no value. False if there was nothing to do.
Result<bool> change_xattr(ReadTransaction& tx, const Caller& caller, Inode& inode, XattrSet& xattrs,
                          std::string_view name, std::optional<std::string_view> value,
                          XattrMode mode) {
  if (value && value->size() > kMaxXattrValueBytes) return Error(E2BIG);
  TRY(check_xattr_name(name));
  if (is_acl_name(name)) return change_acl(caller, inode.attr, xattrs, name, value.value_or(""));
  TRY(check_xattr_permission(tx, caller, inode, name, W_OK));
  const bool exists = xattrs.get(name).has_value();
  if (exists && mode == XattrMode::kCreate) return Error(EEXIST);
  if (!exists && mode == XattrMode::kReplace) return Error(ENODATA);
  xattrs.set(name, value);
  return true;
}

}  // namespace

Result<std::string> PosixFilesystem::get_xattr(const Caller& caller, Ino ino,
                                               std::string_view name) {
  if (name.starts_with(kTotalsXattrPrefix)) {
    return totals_xattr(caller, ino, name.substr(kTotalsXattrPrefix.size()));
  }
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  TRY(check_xattr_name(name));
  // `ls -l` asks each file for its label, until it gets EOPNOTSUPP.
  if (name == "security.selinux" && !store().holds_xattrs() && !store().follows()) {
    return Error(EOPNOTSUPP);
  }
  return store().view([&](ReadTransaction& tx) -> Result<std::string> {
    const Inode inode = TRY(tx.inode(ino));
    if (S_ISLNK(inode.attr.mode) && is_acl_name(name)) return Error(EOPNOTSUPP);
    TRY(check_xattr_permission(tx, caller, inode, name, R_OK));
    const XattrSet xattrs = TRY(XattrSet::load(tx, inode));
    const std::optional<std::string_view> value = xattrs.get(name);
    if (!value) return Error(ENODATA);
    return std::string(*value);
  });
}

Result<std::vector<std::string>> PosixFilesystem::list_xattrs(const Caller& caller, Ino ino) {
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  return store().view([&](ReadTransaction& tx) -> Result<std::vector<std::string>> {
    const XattrSet stored = TRY(XattrSet::load(tx, TRY(tx.inode(ino))));
    std::vector<std::string> names;
    for (const auto& [name, value] : stored.all()) {
      if (may_list_xattr(caller, name)) names.push_back(name);
    }
    return names;
  });
}

Result<std::vector<Xattr>> PosixFilesystem::get_xattrs(const Caller& caller, Ino ino) {
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  return store().view([&](ReadTransaction& tx) -> Result<std::vector<Xattr>> {
    const Inode inode = TRY(tx.inode(ino));
    const XattrSet stored = TRY(XattrSet::load(tx, inode));
    std::vector<Xattr> all;
    for (const auto& [name, value] : stored.all()) {
      if (!may_list_xattr(caller, name)) continue;
      TRY(check_xattr_permission(tx, caller, inode, name, R_OK));
      all.push_back({name, value});
    }
    return all;
  });
}

Status PosixFilesystem::set_xattr(const Caller& caller, Ino ino, std::string_view name,
                                  std::string_view value, XattrMode mode) {
  return change_xattrs(caller, ino, /*frees_space=*/false, [&](auto& tx, Inode& inode, auto& set) {
    return change_xattr(tx, caller, inode, set, name, value, mode);
  });
}

Status PosixFilesystem::remove_xattr(const Caller& caller, Ino ino, std::string_view name) {
  return change_xattrs(caller, ino, /*frees_space=*/true, [&](auto& tx, Inode& inode, auto& set) {
    return change_xattr(tx, caller, inode, set, name, std::nullopt, XattrMode::kReplace);
  });
}

Result<std::vector<Status>> PosixFilesystem::set_xattrs(const Caller& caller, Ino ino,
                                                        std::span<const Xattr> xattrs) {
  std::vector<Status> outcomes;
  const auto set_all = [&](ReadTransaction& tx, Inode& inode, XattrSet& set) -> Result<bool> {
    outcomes.clear();
    bool any_applied = false;
    for (const auto& [name, value] : xattrs) {
      const auto applied = change_xattr(tx, caller, inode, set, name, value, XattrMode::kSet);
      if (!applied.is(Error::kPosix)) any_applied |= TRY(applied);
      outcomes.push_back(applied.ok() ? Status() : applied.error());
    }
    if (!set.encode().ok()) return Error(E2BIG, "they are more than one file can have");
    return any_applied;
  };
  TRY(change_xattrs(caller, ino, /*frees_space=*/false, set_all));
  return outcomes;
}

Status PosixFilesystem::change_xattrs(const Caller& caller, Ino ino, bool frees_space,
                                      XattrChange change) {
  if (!traits_.xattrs) return Error(EOPNOTSUPP);
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Status {
    TRY(update.claim(ino));
    Inode inode = TRY(tx.inode(ino));
    XattrSet xattrs = TRY(XattrSet::load(tx, inode));
    // Without a change no permission has been checked, so not even the ctime may move.
    if (!TRY(change(tx, inode, xattrs))) return traits_.read_only ? Error(EROFS) : Status();
    const std::string encoded = TRY(xattrs.encode());
    Editor editor = TRY(update.admit({.bytes = encoded.size(), .frees_space = frees_space}));

    editor.store.set_property(inode, Property::kXattrs, encoded);
    inode.attr.ctime = editor.now();
    editor.put(inode);
    state_.tree_checks.note_change(inode);
    return {};
  });
}

}  // namespace bigdir::posix
