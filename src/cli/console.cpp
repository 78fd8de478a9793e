#include "cli/console.h"

#include <fmt/core.h>

#include <string>

namespace bigdir::cli {

void Console::print(std::string_view text) const {
  (void)std::fwrite(text.data(), 1, text.size(), out);
}

std::string one_line(std::string_view text) {
  std::string line;
  for (const unsigned char c : text) {
    line +=
        c < ' ' || c == 0x7f ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
  }
  return line;
}

void Console::complain(std::string_view message) const {
  (void)std::fputs(("bigdir: " + one_line(message) + '\n').c_str(), err);
}

}  // namespace bigdir::cli
