#pragma once

#include "server/fuse/request.h"

// What a request does not say about the thread that waits for it. Each costs system calls.
namespace bigdir::fuse {

// Capabilities in another user namespace do not count.
bool has_capability(const Request& request, int capability);

// False only if it has no file open with O_SYNC or O_DSYNC.
bool may_have_synchronous_file(const Request& request);

}  // namespace bigdir::fuse
