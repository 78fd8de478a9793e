#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/text.h"

namespace bigdir::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// Lines and tabs stay. Nothing else in the result can steer a terminal.
std::string as_output(std::string_view text);

// Whatever bytes the names in them hold, what these write is only text.
struct Console {
  std::FILE* out;
  std::FILE* err;

  void print(std::string_view text) const;
  // Writes "bigdir: MESSAGE" as one line.
  void complain(std::string_view message) const;
};

}  // namespace bigdir::cli
