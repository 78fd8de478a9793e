#pragma once

#include "verbs/archive.h"

namespace bigdir::verbs {

// Cuts a member down to what `container` can hold, and reports each loss. False if it cannot go in
// at all.
bool fit_member(Member& member, Container container, Problems& problems);

}  // namespace bigdir::verbs
