#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "fs/filesystem.h"
#include "server/fuse/options.h"

namespace bigdir::fuse {

// Mounts `fs` at `mountpoint`, which has passed check_mountpoint, and calls `on_ready`. Serves it
// until it is unmounted, or until `stop_fd` is readable and it has unmounted itself. Whatever
// happens, it closes `fs`; the result is that of mounting, or else of closing.
//
// Beside the commands of commands.h, a ControlClient that has just unmounted can call "await-close"
// for that result. It gives EBUSY if the filesystem is still mounted somewhere else.
Status serve(Filesystem& fs, const std::string& mountpoint, const Options& options, int stop_fd,
             absl::FunctionRef<void()> on_ready);

}  // namespace bigdir::fuse
