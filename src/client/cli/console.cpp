#include "client/cli/console.h"

#include <string>

namespace bigdir::cli {

std::string as_output(std::string_view text) { return printable(text, "\t\n"); }

void Console::print(std::string_view text) const { (void)std::fputs(as_output(text).c_str(), out); }

void Console::complain(std::string_view message) const {
  (void)std::fputs(("bigdir: " + one_line(message) + '\n').c_str(), err);
}

}  // namespace bigdir::cli
