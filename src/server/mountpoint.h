#pragma once

#include <string>

#include "base/mount_table.h"

namespace bigdir::server {

inline constexpr std::string_view kMountType = "fuse.bigdir";

// Checks all that can be known before mounting at `path`, and returns it as an absolute path.
Result<std::string> check_mountpoint(const std::string& path);

// The bigdir mount that `path` lies in.
Result<MountedPath> find_bigdir_mount(const std::string& path);
// The same, but `path` must be the mountpoint itself.
Result<MountedPath> find_bigdir_mountpoint(const std::string& path);

// Whether the FUSE mount at `mountpoint` has lost its server.
bool is_dead(const std::string& mountpoint);

enum class IfBusy : uint8_t { kFail, kDetach };

// Unmounts directly where that is allowed, and otherwise through fusermount3.
Status unmount(const std::string& mountpoint, IfBusy if_busy);

}  // namespace bigdir::server
