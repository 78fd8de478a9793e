#pragma once

#include <string>
#include <vector>

#include "client/cli/console.h"

namespace bigdir::cli {

// Runs a command line, given without the program's name, and returns its exit code.
int run(const std::vector<std::string>& arguments, const Console& console);

}  // namespace bigdir::cli
