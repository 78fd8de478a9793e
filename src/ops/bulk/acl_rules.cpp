#include "ops/bulk/acl_rules.h"

#include <linux/posix_acl.h>

#include <algorithm>

namespace bigdir::ops {

std::vector<AclRule> acl_rules(std::string_view value) {
  value.remove_prefix(std::min(value.size(), sizeof(posix_acl_xattr_header)));
  std::vector<AclRule> rules(value.size() / sizeof(AclRule));
  value.copy(reinterpret_cast<char*>(rules.data()), rules.size() * sizeof(AclRule));
  return rules;
}

uint32_t mode_without_acl(uint32_t mode, std::span<const Xattr> xattrs) {
  const auto acl = std::ranges::find(xattrs, kAccessAcl, &Xattr::name);
  if (acl == xattrs.end()) return mode;
  const std::vector<AclRule> rules = acl_rules(acl->value);
  const auto mask = std::ranges::find(rules, ACL_MASK, &AclRule::e_tag);
  for (const AclRule& rule : rules) {
    const uint32_t denied = ~(rule.e_perm & (mask == rules.end() ? 7 : mask->e_perm)) & 7;
    // Without the ACL, a named user falls under the group bits or the other bits. Members of a
    // named group matter only for the other bits: any in the file's group had its rights already.
    if (rule.e_tag == ACL_GROUP_OBJ || rule.e_tag == ACL_USER) mode &= ~(denied << 3);
    if (rule.e_tag == ACL_USER || rule.e_tag == ACL_GROUP) mode &= ~denied;
  }
  return mode;
}

}  // namespace bigdir::ops
