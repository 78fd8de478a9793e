#pragma once

#include "fs/volume/check/findings.h"

namespace bigdir::check {

struct FileCounts {
  uint64_t directories = 0;
  uint64_t files = 0;
  uint64_t data_bytes = 0;
};

// Verifies every record of a view, each against the others, and every page. Pages that it shares
// with `sound`, if that is given, are not read again.
FileCounts check_files(View& view, View* sound, Findings& findings, Meter& meter);

}  // namespace bigdir::check
