#pragma once

#include "base/result.h"
#include "base/stats.h"

namespace bigdir::test {

// Destroys one sector of a volume with the shipped settings, which has a snapshot and a log. It
// must keep every name and attribute, lose only data that lay there, take changes, and be mended.
Result<Stats> soak_sector(uint64_t seed);

}  // namespace bigdir::test
