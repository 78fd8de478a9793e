#pragma once

#include <string>
#include <vector>

#include "base/mount_table.h"

namespace bigdir::server {

struct Remount {
  std::vector<std::string> flags;  // Such as "ro" or "noexec"; later ones win.
  std::vector<std::string> fixed;  // Other options, which the mount must have already.
};

// Changes the flags of a running mount, or nothing if it refuses. Those not named stay as they are.
// Returns once everything is durable.
Status remount(const MountedPath& place, const Remount& wanted);

}  // namespace bigdir::server
