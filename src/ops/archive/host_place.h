#pragma once

#include "ops/archive/host_walk.h"
#include "ops/bulk/place.h"

namespace bigdir::ops {

// A place that is reached by this process's own system calls, so with exactly its access. `path`
// starts at the directory `anchor`. Nothing can be imported into it.
std::unique_ptr<Place> host_place(std::string anchor, std::string path, Sent sent);

}  // namespace bigdir::ops
