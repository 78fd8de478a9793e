#pragma once

#include "ops/archive/archive.h"

namespace bigdir::ops {

// Strips from a member whatever `container` cannot represent, and reports each loss. False if the
// member cannot be stored at all.
bool fit_member(Member& member, Container container, Problems& problems);

}  // namespace bigdir::ops
