#include "fs/posix/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <bit>

#include "base/codec.h"

namespace bigdir::posix {
namespace {

constexpr auto kNobodyInParticular = static_cast<uint32_t>(ACL_UNDEFINED_ID);
constexpr uint16_t kAllAclPermissions = ACL_READ | ACL_WRITE | ACL_EXECUTE;
constexpr unsigned kNamedTags = ACL_USER | ACL_GROUP;
constexpr unsigned kRequiredTags = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;

}  // namespace

Result<std::optional<Acl>> Acl::parse(std::string_view encoded) {
  if (encoded.empty()) return std::nullopt;
  Decoder in(encoded);
  if (in.fixed(4) != POSIX_ACL_XATTR_VERSION) return Error(in.ok() ? EOPNOTSUPP : EINVAL);
  if (in.done()) return std::nullopt;

  Acl acl;
  while (in.remaining() > 0) {
    Rule rule{static_cast<uint16_t>(in.fixed(2)), static_cast<uint16_t>(in.fixed(2)),
              static_cast<uint32_t>(in.fixed(4))};
    if ((rule.tag & kNamedTags) == 0) rule.id = kNobodyInParticular;
    acl.rules_.push_back(rule);
  }
  if (!in.ok() || !acl.is_valid()) return Error(EINVAL);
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
  static_assert(sizeof(Rule) == sizeof(posix_acl_xattr_entry));
  Encoder<sizeof(posix_acl_xattr_header)> header;
  header.fixed(POSIX_ACL_XATTR_VERSION, 4);
  return std::string(header.view())
      .append(reinterpret_cast<const char*>(rules_.data()), rules_.size() * sizeof(Rule));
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
