#pragma once

#include "fs/volume/check/findings.h"

namespace bigdir::check {

// Verifies the nodes of a view's tree, and that the usage table accounts for them and for their
// pages: exactly for the present tree, and by keeping their segments for a snapshot's. `usage
// table` is null if it could not be read.
void check_space(View& view, const UsageTable* usage_table, Findings& findings, Meter& meter);

}  // namespace bigdir::check
