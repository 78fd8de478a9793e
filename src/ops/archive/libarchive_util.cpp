#include "ops/archive/libarchive_util.h"

#include <grp.h>
#include <linux/posix_acl.h>
#include <pwd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {
namespace {

constexpr std::pair<int, std::string_view> kAclKinds[] = {
    {ARCHIVE_ENTRY_ACL_TYPE_ACCESS, kAccessAcl}, {ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, kDefaultAcl}};

struct AclTag {
  int in_archive;
  uint16_t in_linux;
};
constexpr AclTag kAclTags[] = {
    {ARCHIVE_ENTRY_ACL_USER_OBJ, ACL_USER_OBJ},   {ARCHIVE_ENTRY_ACL_USER, ACL_USER},
    {ARCHIVE_ENTRY_ACL_GROUP_OBJ, ACL_GROUP_OBJ}, {ARCHIVE_ENTRY_ACL_GROUP, ACL_GROUP},
    {ARCHIVE_ENTRY_ACL_MASK, ACL_MASK},           {ARCHIVE_ENTRY_ACL_OTHER, ACL_OTHER}};

// GNU tar gives users and groups by name alone. One that is unknown here makes the ACL invalid,
// which is reported when it is set.
uint32_t id_named(int tag, const char* name) {
  std::array<char, 16 * kKiB> buffer;
  if (tag == ARCHIVE_ENTRY_ACL_USER) {
    passwd user{};
    passwd* found = nullptr;
    ::getpwnam_r(name, &user, buffer.data(), buffer.size(), &found);
    return found != nullptr ? user.pw_uid : UINT32_MAX;
  }
  group named_group{};
  group* found = nullptr;
  ::getgrnam_r(name, &named_group, buffer.data(), buffer.size(), &found);
  return found != nullptr ? named_group.gr_gid : UINT32_MAX;
}

std::string read_acl(archive_entry* entry, int kind) {
  std::vector<AclRule> rules;
  int type = 0;
  int permissions = 0;
  int tag = 0;
  int id = 0;
  const char* name = nullptr;
  archive_entry_acl_reset(entry, kind);
  while (archive_entry_acl_next(entry, kind, &type, &permissions, &tag, &id, &name) == ARCHIVE_OK) {
    const AclTag* known = std::ranges::find(kAclTags, tag, &AclTag::in_archive);
    if (known == std::end(kAclTags)) continue;
    const bool by_name = id == -1 && name != nullptr && *name != '\0';
    rules.push_back({known->in_linux, static_cast<uint16_t>(permissions),
                     by_name ? id_named(tag, name) : static_cast<uint32_t>(id)});
  }
  std::ranges::sort(rules, {}, [](const auto& rule) { return std::pair(rule.e_tag, rule.e_id); });
  const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header)
      .append(reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof rules[0]);
}

void add_xattr(archive_entry* entry, const Xattr& xattr) {
  archive_entry_xattr_add_entry(entry, xattr.name.c_str(), xattr.value.data(), xattr.value.size());
}

void write_acl(archive_entry* entry, int kind, const Xattr& acl) {
  std::vector<AclRule> rules = acl_rules(acl.value);
  // libarchive copies the group entry into the header's mode, ignoring the mask, so extracting
  // without ACLs would grant too much. Mask the entry, and add the exact ACL as an attribute.
  const auto mask = std::ranges::find(rules, ACL_MASK, &AclRule::e_tag);
  const auto group = std::ranges::find(rules, ACL_GROUP_OBJ, &AclRule::e_tag);
  if (acl.name == kAccessAcl && mask != rules.end() && group != rules.end() &&
      (group->e_perm & ~mask->e_perm) != 0) {
    group->e_perm &= mask->e_perm;
    add_xattr(entry, acl);
  }
  for (const AclRule& rule : rules) {
    const AclTag* tag = std::ranges::find(kAclTags, rule.e_tag, &AclTag::in_linux);
    if (tag == std::end(kAclTags)) continue;
    archive_entry_acl_add_entry(entry, kind, rule.e_perm, tag->in_archive,
                                static_cast<int>(rule.e_id), nullptr);
  }
}

// Writers escape some bytes of a SCHILY.xattr name as %XX, and libarchive leaves them so.
std::string unescaped_xattr_name(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    uint8_t byte = 0;
    const bool is_escape =
        name[0] == '%' && name.size() >= 3 &&
        std::from_chars(name.data() + 1, name.data() + 3, byte, 16).ptr == name.data() + 3 &&
        byte != 0;
    plain += is_escape ? static_cast<char>(byte) : name[0];
    name.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

// bsdtar writes each attribute twice. The name of the second copy arrives unescaped, and stays.
void unescape_xattr_names(std::vector<Xattr>& xattrs) {
  std::set<std::string> unescaped;
  for (const Xattr& xattr : xattrs) {
    if (std::string name = unescaped_xattr_name(xattr.name); name != xattr.name) {
      unescaped.insert(std::move(name));
    }
  }
  for (Xattr& xattr : xattrs) {
    if (!unescaped.contains(xattr.name)) xattr.name = unescaped_xattr_name(xattr.name);
  }
}

// macOS attributes have no namespace. On Linux they fit only in "user.", which only regular files
// and directories may have.
void adopt_foreign_xattrs(std::vector<Xattr>& xattrs, uint32_t mode) {
  const auto is_foreign = [](const Xattr& xattr) {
    return std::ranges::none_of(std::array{"user.", "trusted.", "security.", "system."},
                                [&](const char* space) { return xattr.name.starts_with(space); });
  };
  if (!S_ISREG(mode) && !S_ISDIR(mode)) std::erase_if(xattrs, is_foreign);
  for (Xattr& xattr : xattrs) {
    if (is_foreign(xattr)) xattr.name.insert(0, "user.");
  }
}

}  // namespace

Error archive_error(archive* handle) {
  const char* text = archive_error_string(handle);
  std::string message = text != nullptr ? text : "a part is missing or makes no sense";
  while (message.ends_with('\n')) message.pop_back();
  return {EBADMSG, std::move(message)};
}

bool is_charset_warning(archive* handle) { return archive_errno(handle) == EILSEQ; }

void read_xattrs(archive_entry* entry, std::vector<Xattr>& xattrs) {
  xattrs.clear();
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    xattrs.push_back({name, std::string(static_cast<const char*>(value), size)});
  }
  unescape_xattr_names(xattrs);
  adopt_foreign_xattrs(xattrs, archive_entry_mode(entry));
  std::ranges::sort(xattrs, {}, &Xattr::name);
  xattrs.erase(std::ranges::unique(xattrs, {}, &Xattr::name).begin(), xattrs.end());
  for (const auto& [kind, acl_name] : kAclKinds) {
    if ((archive_entry_acl_types(entry) & kind) != 0 &&
        std::ranges::count(xattrs, acl_name, &Xattr::name) == 0) {
      xattrs.push_back({std::string(acl_name), read_acl(entry, kind)});
    }
  }
}

void write_xattrs(archive_entry* entry, std::span<const Xattr> xattrs) {
  for (const Xattr& xattr : xattrs) {
    const auto* acl =
        std::ranges::find(kAclKinds, xattr.name, &std::pair<int, std::string_view>::second);
    if (acl != std::end(kAclKinds)) {
      write_acl(entry, acl->first, xattr);
    } else {
      add_xattr(entry, xattr);
    }
  }
}

}  // namespace bigdir::ops
