#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "fs/filesystem.h"

// Short ways to use any Filesystem, whether it works with open handles or without.
namespace bigdir::test {

Result<std::string> read_file(Filesystem& fs, Ino ino, uint64_t offset, uint64_t length);
Result<size_t> write_file(Filesystem& fs, Ino ino, uint64_t offset, std::string_view bytes,
                          const Caller& caller = {});
// Goes on after a short count, to the end of the range or of `from`.
Result<uint64_t> copy_file(Filesystem& fs, Ino from, Ino to, const CopyRange& range,
                           const Caller& caller = {});
Status fallocate_file(Filesystem& fs, Ino ino, int mode, uint64_t offset, uint64_t length,
                      const Caller& caller = {});
Status sync_file(Filesystem& fs, Ino ino);

// A ListedEntry that can be kept.
struct Listed {
  std::string name;
  Position position{};
  Ino ino = kNoIno;
  FileType type{};
  std::optional<Attr> attr;

  bool is_dots() const { return name == "." || name == ".."; }
  friend bool operator==(const Listed&, const Listed&) = default;
};

// The next `limit` entries. Fewer only at the end.
Result<std::vector<Listed>> read_entries(Listing& listing, Position after, size_t limit = SIZE_MAX,
                                         Detail detail = Detail::kNames);
// In listing order, without the dots.
Result<std::vector<std::string>> names_in(Filesystem& fs, Ino dir, const Caller& caller = {});

inline constexpr const char* kAccessAcl = "system.posix_acl_access";
inline constexpr const char* kDefaultAcl = "system.posix_acl_default";

struct AclRule {
  uint16_t tag;  // From <linux/posix_acl.h>.
  uint16_t permissions;
  uint32_t id = UINT32_MAX;
};

// The value of an ACL's extended attribute.
std::string acl_value(std::initializer_list<AclRule> rules);

}  // namespace bigdir::test
