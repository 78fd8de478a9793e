#pragma once

#include <optional>
#include <string>

#include "base/mount_table.h"

namespace bigdir::server {

inline constexpr std::string_view kMountType = "fuse.bigdir";

// The N of /dev/fd/N, which stands for a descriptor of /dev/fuse that another program has mounted.
std::optional<int> passed_descriptor(std::string_view mountpoint);
// The "MAJOR:MINOR" of that mount. Empty if the kernel does not tell.
std::string device_of_passed(int descriptor);
// Whoever passes a descriptor also chooses the mount's type, so this may have to ask a server.
bool is_bigdir(const MountEntry& mount);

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
