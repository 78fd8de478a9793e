#pragma once

#include <string>
#include <string_view>

#include "ops/bulk/member.h"

// Formats file names, which may hold any byte, and file attributes.
namespace bigdir::cli {

// Quotes `name` for a shell if it needs that. The result has no control characters.
std::string shell_quoted(std::string_view name);

// A line of `ls --json` or `find --json`.
std::string member_json(std::string_view path, const ops::Member& member);
// "drwxr-xr-x".
std::string mode_text(uint32_t mode);
// "PLACE/PATH". Either may be empty.
std::string join_path(std::string_view place, std::string_view path);

}  // namespace bigdir::cli
