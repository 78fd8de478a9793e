#pragma once

#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace bigdir::cli {

// Adds to `environment` what makes `program`, and those that it starts, use the bypass. They can do
// so while the result is open. Where the bypass cannot work, nothing is added.
UniqueFd add_bypass(std::vector<std::string>& environment, const std::string& program);

}  // namespace bigdir::cli
