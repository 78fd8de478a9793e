#include "verbs/archive_parts.h"

#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>

#include <algorithm>
#include <tuple>

#include "base/codec.h"

namespace bigdir::verbs {
namespace {

constexpr std::pair<int, std::string_view> kAclKinds[] = {
    {ARCHIVE_ENTRY_ACL_TYPE_ACCESS, "system.posix_acl_access"},
    {ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, "system.posix_acl_default"}};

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
  group team{};
  group* found = nullptr;
  ::getgrnam_r(name, &team, buffer.data(), buffer.size(), &found);
  return found != nullptr ? team.gr_gid : UINT32_MAX;
}

std::string read_acl(archive_entry* entry, int kind) {
  std::vector<posix_acl_xattr_entry> rules;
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

void write_acl(archive_entry* entry, int kind, std::string_view value) {
  Decoder in(value);
  in.bytes(sizeof(posix_acl_xattr_header));
  while (in.remaining() > 0) {
    const AclTag* tag = std::ranges::find(kAclTags, in.fixed(2), &AclTag::in_linux);
    const auto permissions = static_cast<int>(in.fixed(2));
    const auto id = static_cast<int>(in.fixed(4));
    if (tag == std::end(kAclTags)) continue;
    archive_entry_acl_add_entry(entry, kind, permissions, tag->in_archive, id, nullptr);
  }
}

}  // namespace

Error archive_error(archive* handle) {
  const char* text = archive_error_string(handle);
  std::string message = text != nullptr ? text : "damaged archive";
  while (message.ends_with('\n')) message.pop_back();
  return {EBADMSG, std::move(message)};
}

bool is_charset_warning(archive* handle) {
  const std::string message = archive_error(handle).message();
  return message.find("be converted") != std::string::npos ||
         message.find("t translate") != std::string::npos;
}

void read_xattrs(archive_entry* entry, std::vector<Xattr>& xattrs) {
  xattrs.clear();
  const auto add_once = [&](std::string_view name, std::string_view value) {
    if (std::ranges::find(xattrs, name, &Xattr::name) != xattrs.end()) return;
    xattrs.push_back({std::string(name), std::string(value)});
  };
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    add_once(name, {static_cast<const char*>(value), size});
  }
  for (const auto& [kind, acl_name] : kAclKinds) {
    if ((archive_entry_acl_types(entry) & kind) != 0) add_once(acl_name, read_acl(entry, kind));
  }
}

void write_xattrs(archive_entry* entry, std::span<const Xattr> xattrs) {
  for (const auto& [name, value] : xattrs) {
    const auto* acl = std::ranges::find(kAclKinds, name, &std::pair<int, std::string_view>::second);
    if (acl != std::end(kAclKinds)) {
      write_acl(entry, acl->first, value);
    } else {
      archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
    }
  }
}

}  // namespace bigdir::verbs
