#pragma once

#include <string>

#include "fs/local_filesystem.h"

namespace bigdir::test {

// Describes a directory whose `disk_usage` differs from what a walk finds. Empty if there is none.
Result<std::string> first_wrong_totals(LocalFilesystem& fs);

}  // namespace bigdir::test
