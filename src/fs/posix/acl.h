#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "fs/caller.h"

namespace bigdir::posix {

inline constexpr std::string_view kAccessAclName = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAclName = "system.posix_acl_default";

// A valid POSIX access control list. It is encoded as Linux passes it in extended attributes.
class Acl {
 public:
  // Nothing for a list without entries, which stands for having no ACL.
  static Result<std::optional<Acl>> parse(std::string_view encoded);
  std::string encode() const;

  // Whether it says more than a mode can.
  bool is_extended() const { return rules_.size() > 3; }
  // The nine bits that a mode shares with it: the owner, the mask (or else the group), and others.
  uint32_t permissions() const;
  void set_permissions(uint32_t mode);
  // Whether it gives all of `mask` to someone other than the owner of a file of this group.
  bool grants(const Caller& caller, uint32_t file_group, int mask) const;

 private:
  // In the layout of posix_acl_xattr_entry.
  struct Rule {
    uint16_t tag;
    uint16_t permissions;
    uint32_t id;
  };

  Acl() = default;
  bool is_valid() const;

  // In the order of their tags, so the mode's three are the first one and the last two.
  std::vector<Rule> rules_;
};

}  // namespace bigdir::posix
