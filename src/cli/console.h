#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace bigdir::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// `text` with its control characters written in octal.
std::string one_line(std::string_view text);

struct Console {
  std::FILE* out;
  std::FILE* err;

  void print(std::string_view text) const;
  // Writes "bigdir: MESSAGE" as one line, whatever bytes the names in it hold.
  void complain(std::string_view message) const;
};

}  // namespace bigdir::cli
