#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "fs/local_filesystem.h"

namespace bigdir::ops {

inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

struct AclRule {
  uint16_t tag = 0;
  uint16_t permissions = 0;
  uint32_t id = 0;
};

// Those of an ACL as Linux keeps it in an extended attribute. It need not be valid.
std::vector<AclRule> acl_rules(std::string_view value);

// The mode for a copy that lacks the ACL among `xattrs`, if there is one. Nobody gains by it: the
// group's bits stand for the ACL's mask, and a rule may be what keeps someone out.
uint32_t mode_without_acl(uint32_t mode, std::span<const Xattr> xattrs);

}  // namespace bigdir::ops
