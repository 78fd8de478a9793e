#pragma once

#include <string>

#include "base/result.h"

namespace bigdir::cli {

// Reads a line from the controlling terminal, without showing it. ENOKEY if there is no terminal.
Result<std::string> ask_unseen(const std::string& question);

}  // namespace bigdir::cli
