#pragma once

#include "ops/archive/archive.h"

namespace bigdir::ops {

// Cuts a member down to what `container` can hold, and reports each loss. False if it cannot go in
// at all.
bool fit_member(Member& member, Container container, Problems& problems);

}  // namespace bigdir::ops
