#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/text.h"

namespace bigdir::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// Escapes every unprintable character except newline and tab.
std::string as_output(std::string_view text);

// These escape unprintable characters, so that a file name cannot send commands to a terminal.
struct Console {
  std::FILE* out;
  std::FILE* err;

  void print(std::string_view text) const;
  // Writes "bigdir: MESSAGE" as one line.
  void complain(std::string_view message) const;
};

}  // namespace bigdir::cli
