#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace bigdir {
namespace {

// The word at `index` of a one-line file. "max" and "-1", which mean no limit, give nothing.
std::optional<uint64_t> read_limit(const std::string& path, size_t index = 0) {
  const Result<std::string> text = read_text_file(path);
  if (!text.ok()) return std::nullopt;
  const auto words = split(std::string_view(*text).substr(0, text->find('\n')), ' ');
  return index < words.size() ? parse_number<uint64_t>(words[index]) : std::nullopt;
}

std::optional<uint64_t> cores_in(std::optional<uint64_t> quota, std::optional<uint64_t> period) {
  if (!quota || period.value_or(0) == 0) return std::nullopt;
  return *quota / *period;
}

void tighten(std::optional<uint64_t>& limit, std::optional<uint64_t> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

void apply_cgroup(const std::string& dir, CgroupLimits& limits) {
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    tighten(limits.memory_bytes, read_limit(dir + file));
  }
  tighten(limits.cores, cores_in(read_limit(dir + "/cpu.max"), read_limit(dir + "/cpu.max", 1)));
  tighten(limits.cores,
          cores_in(read_limit(dir + "/cpu.cfs_quota_us"), read_limit(dir + "/cpu.cfs_period_us")));
}

bool shows_controllers(const MountEntry& mount, std::string_view controllers) {
  if (controllers.empty()) return mount.type == "cgroup2";
  const std::string first(controllers.substr(0, controllers.find(',')));
  return mount.type == "cgroup" && mount.option(first.c_str());
}

CgroupLimits own_cgroup_limits() {
  const Result<std::string> membership = read_text_file("/proc/self/cgroup");
  const Result<std::vector<MountEntry>> mounts = read_mount_table();
  return membership.ok() && mounts.ok() ? read_cgroup_limits(*membership, *mounts) : CgroupLimits{};
}

}  // namespace

CgroupLimits read_cgroup_limits(std::string_view membership,
                                const std::vector<MountEntry>& mounts) {
  CgroupLimits limits;
  for (std::string_view line : split(membership, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view group = line.substr(line.find(':') + 1);
    for (const MountEntry& mount : mounts) {
      // A container often mounts only its own subtree of the hierarchy.
      if (!shows_controllers(mount, controllers) || !group.starts_with(mount.root)) continue;
      std::string dir = mount.mountpoint;
      apply_cgroup(dir, limits);
      for (const std::string_view name : split(group.substr(mount.root.size()), '/')) {
        apply_cgroup(dir.append("/").append(name), limits);
      }
    }
  }
  return limits;
}

uint64_t usable_memory_bytes() {
  const uint64_t installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  return std::min(installed, own_cgroup_limits().memory_bytes.value_or(installed));
}

Result<ResidentMemory> resident_memory() {
  const uint64_t kib = TRY(read_proc_field("/proc/self/status", "VmRSS"));
  return ResidentMemory{kib * kKiB, TRY(read_proc_field("/proc/self/status", "VmHWM")) * kKiB};
}

unsigned usable_cores() {
  cpu_set_t allowed;
  const uint64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : sysconf(_SC_NPROCESSORS_ONLN);
  return std::clamp<uint64_t>(own_cgroup_limits().cores.value_or(cores), 1, cores);
}

}  // namespace bigdir
