#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "fs/posix/acl.h"
#include "fs/posix/store.h"

namespace bigdir::posix {

inline constexpr std::string_view kUserPrefix = "user.";
inline constexpr std::string_view kTrustedPrefix = "trusted.";
inline constexpr std::string_view kSecurityPrefix = "security.";

inline constexpr uint64_t kMaxXattrNameBytes = 255;
inline constexpr uint64_t kMaxXattrValueBytes = 64 * kKiB;

// All the extended attributes of one inode. They are stored as one property, in rising order of
// name, each as:
//
//   name length (1 byte) | value length (3 bytes, little-endian) | name | value
class XattrSet {
 public:
  // EIO if the stored bytes are malformed.
  static Result<XattrSet> load(ReadTransaction& tx, const Inode& inode);
  static Result<XattrSet> decode(std::string_view encoded);
  // ENOSPC if they are too large to store, or their names too many for listxattr(2) to return.
  Result<std::string> encode() const;

  std::optional<std::string_view> get(std::string_view name) const;
  // EIO if the value is no ACL.
  Result<std::optional<Acl>> acl(std::string_view name) const;
  const std::map<std::string, std::string, std::less<>>& all() const { return values_; }

  // Removes the attribute if there is no value.
  void set(std::string_view name, std::optional<std::string_view> value);
  // False if it was not there.
  bool erase(std::string_view name) { return values_.erase(std::string(name)) > 0; }

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace bigdir::posix
