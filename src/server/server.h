#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "fs/parts.h"
#include "server/fuse/options.h"
#include "server/linger.h"

namespace bigdir::server {

// Mounts `source` at `mountpoint`, which has passed check_mountpoint, and calls `on_ready`. Serves
// it until it is unmounted, or until `stop_fd` is readable and it has lingered and unmounted
// itself. Whatever happens, it closes the source; the result is that of mounting, or else of
// closing.
//
// Beside the commands of commands.h, a ControlClient that has just unmounted can call "await-close"
// for that result. If the filesystem is still mounted elsewhere, it outputs a word instead.
Status serve(const FilesystemParts& source, const std::string& mountpoint,
             const fuse::Options& options, int stop_fd, absl::FunctionRef<void()> on_ready,
             const Linger& linger = {});

}  // namespace bigdir::server
