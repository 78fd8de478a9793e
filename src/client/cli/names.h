#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ops/bulk/member.h"

// Formats file names, which may hold any byte, and file attributes.
namespace bigdir::cli {

// Quotes `name` for a shell if it needs that. The result has no control characters.
std::string shell_quoted(std::string_view name);

// A line of `ls --json` or `find --json`.
std::string member_json(std::string_view path, const ops::Member& member);
// The type in such a line: "file", "directory".
std::string_view type_word(FileType type);
// "drwxr-xr-x".
std::string mode_text(uint32_t mode);
using ops::join_path;

// Remembers the names of users and groups. One that has none is shown as its number.
class OwnerNames {
 public:
  const std::string& user(uint32_t uid);
  const std::string& group(uint32_t gid);

 private:
  std::map<uint32_t, std::string> users_;
  std::map<uint32_t, std::string> groups_;
};

}  // namespace bigdir::cli
