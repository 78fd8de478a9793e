#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/text.h"

namespace bigdir::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitBySignal = 128;  // Plus its number.

// Escapes every unprintable character except newline and tab.
inline std::string as_output(std::string_view text) { return printable(text, "\t\n"); }

// These escape unprintable characters, so that a file name cannot send commands to a terminal.
struct Console {
  std::FILE* out;
  std::FILE* err;

  void print(std::string_view text) const { (void)std::fputs(as_output(text).c_str(), out); }
  void complain(std::string_view message) const {
    (void)std::fputs(("bigdir: " + one_line(message) + '\n').c_str(), err);
  }
};

}  // namespace bigdir::cli
