#pragma once

#include <string>
#include <string_view>

#include "ops/bulk/member.h"

// Files, and names that may hold any byte, as text.
namespace bigdir::cli {

// As it is if a shell would take it so, and otherwise quoted for one, with no control character.
std::string shell_quoted(std::string_view name);
// With its quotes. A byte that is not UTF-8 becomes \udcXX, as Python's os.fsdecode has it.
std::string json_string(std::string_view text);

// One JSON object, without a newline.
std::string member_json(std::string_view path, const ops::Member& member);
// "drwxr-xr-x".
std::string mode_text(uint32_t mode);
// A member's path, after the place that it is relative to.
std::string joined(std::string_view place, std::string_view path);

}  // namespace bigdir::cli
