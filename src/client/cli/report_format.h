#pragma once

#include "client/cli/progress.h"
#include "fs/volume/check/check.h"

// What `check` and `salvage` have in common.

namespace bigdir::cli {

// Prints a line for each problem and note, then a summary that starts with `subject`. Returns the
// exit code that fsck(8) would.
int print_report(const Console& console, const Report& report, std::string_view subject, bool json);

void show_inode_progress(Progress* progress, uint64_t done, uint64_t total);

}  // namespace bigdir::cli
