#include "fs/posix/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace bigdir::posix {
namespace {

constexpr auto kNobodyInParticular = static_cast<uint32_t>(ACL_UNDEFINED_ID);
constexpr uint16_t kAllAclPermissions = ACL_READ | ACL_WRITE | ACL_EXECUTE;
constexpr unsigned kNamedTags = ACL_USER | ACL_GROUP;
constexpr unsigned kRequiredTags = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;

template <class T>
T take_struct(std::string_view& bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

template <class T>
void append_struct(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Result<std::optional<Acl>> Acl::parse(std::string_view encoded) {
  if (encoded.empty()) return std::nullopt;
  if (encoded.size() < sizeof(posix_acl_xattr_header)) return Error(EINVAL);
  const auto header = take_struct<posix_acl_xattr_header>(encoded);
  if (le32toh(header.a_version) != POSIX_ACL_XATTR_VERSION) return Error(EOPNOTSUPP);
  if (encoded.size() % sizeof(posix_acl_xattr_entry) != 0) return Error(EINVAL);
  if (encoded.empty()) return std::nullopt;

  Acl acl;
  while (!encoded.empty()) {
    const auto entry = take_struct<posix_acl_xattr_entry>(encoded);
    const uint16_t tag = le16toh(entry.e_tag);
    const uint32_t id = (tag & kNamedTags) != 0 ? le32toh(entry.e_id) : kNobodyInParticular;
    acl.rules_.push_back({tag, le16toh(entry.e_perm), id});
  }
  if (!acl.is_valid()) return Error(EINVAL);
  return acl;
}

// Each tag is one bit, and their values rise in the order that a list must have.
bool Acl::is_valid() const {
  unsigned seen = 0;
  for (const Rule& rule : rules_) {
    const bool named = (rule.tag & kNamedTags) != 0;
    const bool known = std::has_single_bit(rule.tag) && rule.tag <= ACL_OTHER;
    const bool in_order = rule.tag > seen || (named && rule.tag == std::bit_floor(seen));
    if (!known || !in_order || rule.permissions > kAllAclPermissions) return false;
    if (named && rule.id == kNobodyInParticular) return false;
    seen |= rule.tag;
  }
  const unsigned required = (seen & kNamedTags) != 0 ? kRequiredTags | ACL_MASK : kRequiredTags;
  return (seen & required) == required;
}

std::string Acl::encode() const {
  std::string encoded;
  append_struct(encoded, posix_acl_xattr_header{htole32(POSIX_ACL_XATTR_VERSION)});
  for (const Rule& rule : rules_) {
    append_struct(encoded, posix_acl_xattr_entry{htole16(rule.tag), htole16(rule.permissions),
                                                 htole32(rule.id)});
  }
  return encoded;
}

uint32_t Acl::permissions() const {
  return rules_.front().permissions << 6 | rules_[rules_.size() - 2].permissions << 3 |
         rules_.back().permissions;
}

bool Acl::grants(const Caller& caller, uint32_t file_group, int mask) const {
  const auto covers = [&](const Rule& rule) { return (mask & ~rule.permissions) == 0; };
  const bool within_mask = covers(rules_[rules_.size() - 2]);
  bool in_some_group = false;
  for (const Rule& rule : rules_) {
    if (rule.tag == ACL_USER && rule.id == caller.uid) return covers(rule) && within_mask;
    if (rule.tag != ACL_GROUP_OBJ && rule.tag != ACL_GROUP) continue;
    if (!caller.in_group(rule.tag == ACL_GROUP ? rule.id : file_group)) continue;
    if (covers(rule)) return within_mask;
    in_some_group = true;
  }
  return !in_some_group && covers(rules_.back());
}

void Acl::set_permissions(uint32_t mode) {
  rules_.front().permissions = mode >> 6 & kAllAclPermissions;
  rules_[rules_.size() - 2].permissions = mode >> 3 & kAllAclPermissions;
  rules_.back().permissions = mode & kAllAclPermissions;
}

}  // namespace bigdir::posix
