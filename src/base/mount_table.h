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
  uint64_t parent = 0;
  std::string device;  // "MAJOR:MINOR", shared by all mounts of one filesystem.
  std::string root;    // The directory of the filesystem that is mounted here.
  std::string mountpoint;
  std::string type;
  std::string source;
  std::string flags;    // Those of this mount alone.
  std::string options;  // Those of the superblock.

  // The value of NAME=VALUE among the options; empty for a bare NAME.
  std::optional<std::string_view> option(const char* name) const;
};

Result<std::vector<MountEntry>> read_mount_table(const char* path = "/proc/self/mountinfo");

// Splits at commas, except inside double quotes, as in an SELinux context. Skips empty options.
std::vector<std::string> split_mount_options(std::string list);

struct MountedPath {
  std::string path;  // Absolute, without symbolic links.
  MountEntry mount;

  bool is_mountpoint() const { return path == mount.mountpoint; }
};

// The mount that contains `path`. For a mountpoint this sends no request to its filesystem, which
// may be dead, hung or another user's.
Result<MountedPath> find_mount(const std::string& path);

}  // namespace bigdir
