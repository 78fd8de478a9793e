#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "client/cli/mount_options.h"
#include "server/linger.h"

namespace bigdir::cli {

// A mount, in the words of the command line.
struct MountRequest {
  std::string source;
  std::string mountpoint;
  std::vector<std::string> option_lists;
  bool create = false;
};

// A mount that has passed every check that can be made before its source is opened.
struct MountPlan {
  Source source;
  std::string mountpoint;  // Absolute, without symbolic links; or /dev/fd/N.
  MountOptions options;
  bool is_new = false;  // The volume was made for this mount.
  std::string part;     // The path of the directory in the volume to mount. Empty for all of it.
  bool makes_part = false;
};

// Also makes the volume, if that is asked for and it does not exist.
Result<MountPlan> plan_mount(const MountRequest& request);

// What ends a mount. See server::serve.
struct MountEnding {
  int stop_fd = -1;
  server::Linger linger;
};

// Turns this process into the server of `plan`, and returns when the source is closed. `on_open` is
// called between opening and mounting. A new volume that could not be mounted is removed.
Status serve_mount(const MountPlan& plan, absl::FunctionRef<Result<MountEnding>()> on_open,
                   absl::FunctionRef<void()> on_ready);

// Each file that a program has open in a mounted directory is open in the server too, and a walk
// there keeps many directories open.
void raise_descriptor_limit();

}  // namespace bigdir::cli
