#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace bigdir {

// A line of /proc/self/mountinfo.
struct MountEntry {
  uint64_t id = 0;
  std::string device;  // "MAJOR:MINOR", shared by all mounts of one filesystem.
  std::string root;    // The directory of the filesystem that is mounted here.
  std::string mountpoint;
  std::string type;
  std::string source;
  std::string options;  // Those of the filesystem, not of the mount.

  // The value of NAME=VALUE among the options; empty for a bare NAME.
  std::optional<std::string_view> option(std::string_view name) const;
};

std::vector<MountEntry> parse_mount_table(std::string_view mountinfo);
Result<std::vector<MountEntry>> read_mount_table();

struct MountedPath {
  std::string path;  // Absolute, without symbolic links.
  MountEntry mount;

  bool is_mountpoint() const { return path == mount.mountpoint; }
};

// The mount that `path` lies in. For a mountpoint this asks nothing of its filesystem, which may be
// dead, stuck or another user's.
Result<MountedPath> find_mount(const std::string& path);

}  // namespace bigdir
