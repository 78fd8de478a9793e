#pragma once

#include <vector>

#include "fs/snapshots.h"
#include "server/control/server.h"
#include "server/fuse/context.h"

namespace bigdir::server {

// Adds the counters of the server's other parts.
using Reporter = std::function<void(Stats&)>;

// What a ControlClient can ask of a mount. A command that changes files must flush the
// CacheInvalidator before it returns.
//
//   stats        outputs NAME VALUE for each counter
//   sync         makes everything durable
//   forget PATH  drops what is cached of a mounted directory at and below PATH
//   may-remount ro|rw OPTION...  fails if that would change what cannot change
//   remounted FLAG...  applies the new kernel flags, and makes everything durable
//   snapshot create|delete NAME
//   snapshot list  outputs NAME SECONDS_SINCE_1970 for each
std::vector<ControlCommand> filesystem_commands(fuse::Context& context, Snapshots* snapshots,
                                                const Reporter& report);

}  // namespace bigdir::server
