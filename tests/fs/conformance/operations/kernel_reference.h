#pragma once

#include <string>

#include "fs/conformance/operations/generator.h"

namespace bigdir::test {

// Runs a workload on `actual`, which must be empty, and in a temporary directory of the machine's
// own filesystem, leaving out what that filesystem or this user cannot do. Returns the first
// disagreement, or nothing. Both roots are first given the same mode and owner.
std::string disagreement_with_kernel(Workload workload, Executor& actual);

}  // namespace bigdir::test
