#pragma once

#include <vector>

#include "fs/conformance/operations/operation.h"

namespace bigdir::test {

struct Workload {
  uint64_t seed = 1;
  size_t operations = 1000;
  uint64_t max_write_bytes = 20'000;  // Files grow to a few times this.
  bool xattrs = true;                 // ACLs too.
  bool zero_range = true;
  bool whiteouts = true;
  // Copies, and files that are unnamed at first. A crash can leave these half done.
  bool several_steps = false;
  bool owners = true;  // Through system calls, this needs root.
  bool syncs = true;
};

// Operations of every kind for a filesystem that starts empty. Most succeed; the others have a bad
// path or argument. None takes away the owner's access. The same workload gives the same ones.
std::vector<Operation> random_operations(const Workload& workload);

}  // namespace bigdir::test
