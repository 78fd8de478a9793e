#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/mount_table.h"

namespace bigdir {

// What this process may use: the least that the machine, its cgroup and its affinity allow.
uint64_t usable_memory_bytes();
unsigned usable_cores();

struct CgroupLimits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> cores;  // Whole cores' worth of time.
};

// The tightest limits on the way from a process's groups to their roots, in cgroup v1 and v2.
// `membership` is the text of /proc/PID/cgroup.
CgroupLimits read_cgroup_limits(std::string_view membership, const std::vector<MountEntry>& mounts);

}  // namespace bigdir
