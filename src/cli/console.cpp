#include "cli/console.h"

#include <fmt/core.h>

#include <string>

namespace bigdir::cli {

void Console::print(std::string_view text) const {
  (void)std::fwrite(text.data(), 1, text.size(), out);
}

void Console::complain(std::string_view message) const {
  std::string line = "bigdir: ";
  for (const unsigned char c : message) {
    line +=
        c < ' ' || c == 0x7f ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
  }
  (void)std::fputs((line + '\n').c_str(), err);
}

}  // namespace bigdir::cli
