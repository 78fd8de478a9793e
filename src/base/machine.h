#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/mount_table.h"
#include "base/result.h"

namespace bigdir {

// The tightest of the limits set by the hardware, the cgroup and the CPU affinity.
uint64_t usable_memory_bytes();
unsigned usable_cores();

// This process's resident set size. Unlike getrusage's peak, this one resets at exec.
struct ResidentMemory {
  uint64_t bytes = 0;
  uint64_t peak_bytes = 0;
};
Result<ResidentMemory> resident_memory();

struct CgroupLimits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> cores;  // The CPU quota, rounded down.
};

// The tightest limits among a process's cgroups and their ancestors, in cgroup v1 and v2.
// `membership` is the text of /proc/PID/cgroup.
CgroupLimits read_cgroup_limits(std::string_view membership, const std::vector<MountEntry>& mounts);

}  // namespace bigdir
