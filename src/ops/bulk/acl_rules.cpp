#include "ops/bulk/acl_rules.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>

#include "base/codec.h"

namespace bigdir::ops {

std::vector<AclRule> acl_rules(std::string_view value) {
  Decoder in(value);
  in.bytes(sizeof(posix_acl_xattr_header));
  std::vector<AclRule> rules;
  while (in.remaining() >= sizeof(posix_acl_xattr_entry)) {
    rules.push_back({static_cast<uint16_t>(in.fixed(2)), static_cast<uint16_t>(in.fixed(2)),
                     static_cast<uint32_t>(in.fixed(4))});
  }
  return rules;
}

uint32_t mode_without_acl(uint32_t mode, std::span<const Xattr> xattrs) {
  const auto acl = std::ranges::find(xattrs, kAccessAcl, &Xattr::name);
  if (acl == xattrs.end()) return mode;
  const std::vector<AclRule> rules = acl_rules(acl->value);
  const auto mask = std::ranges::find(rules, ACL_MASK, &AclRule::tag);
  for (const AclRule& rule : rules) {
    const uint32_t denied = ~(rule.permissions & (mask == rules.end() ? 7 : mask->permissions)) & 7;
    // A named user may be in the file's group or not. So may a named group's members, but those who
    // are have that group's rights already.
    if (rule.tag == ACL_GROUP_OBJ || rule.tag == ACL_USER) mode &= ~(denied << 3);
    if (rule.tag == ACL_USER || rule.tag == ACL_GROUP) mode &= ~denied;
  }
  return mode;
}

}  // namespace bigdir::ops
