#pragma once

#include <linux/posix_acl_xattr.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "fs/local_filesystem.h"

namespace bigdir::ops {

inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

using AclRule = posix_acl_xattr_entry;

// Decodes an ACL from its extended attribute, without validating it.
std::vector<AclRule> acl_rules(std::string_view value);

// The mode for a copy that lacks the ACL among `xattrs`, if there is one. It grants nobody more
// than the ACL did: the group bits are really its mask, and a rule may deny access.
uint32_t mode_without_acl(uint32_t mode, std::span<const Xattr> xattrs);

}  // namespace bigdir::ops
