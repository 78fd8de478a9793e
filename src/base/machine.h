#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/mount_table.h"
#include "base/result.h"

namespace bigdir {

// What this process may use: the least that the machine, its cgroup and its affinity allow.
uint64_t usable_memory_bytes();
unsigned usable_cores();

// What this process holds. Unlike that of getrusage, the peak begins anew at an exec.
struct ResidentMemory {
  uint64_t bytes = 0;
  uint64_t peak_bytes = 0;
};
Result<ResidentMemory> resident_memory();

struct CgroupLimits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> cores;  // Whole cores' worth of time.
};

// The tightest limits on the way from a process's groups to their roots, in cgroup v1 and v2.
// `membership` is the text of /proc/PID/cgroup.
CgroupLimits read_cgroup_limits(std::string_view membership, const std::vector<MountEntry>& mounts);

}  // namespace bigdir
