#pragma once

#include <string_view>

#include "base/result.h"
#include "fs/types.h"

namespace bigdir {

inline bool is_dots(std::string_view name) { return name == "." || name == ".."; }

// Whether a directory entry can have this name. The errors are those of a system call.
inline Status check_name(std::string_view name) {
  if (name.empty()) return Error(ENOENT);
  if (name.size() > kMaxNameBytes) return Error(ENAMETOOLONG);
  if (is_dots(name) || name.find('/') != std::string_view::npos ||
      name.find('\0') != std::string_view::npos) {
    return Error(EINVAL);
  }
  return {};
}

}  // namespace bigdir
