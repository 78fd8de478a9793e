#pragma once

#include "client/preload/kernel.h"

namespace bigdir::preload {

// Makes an execve or execveat. This library is left out of LD_PRELOAD unless it `may_preload` and
// the new program can load it. It changes no memory but its stack, so a child of vfork may call it.
long execute(const Call& call, bool may_preload);

}  // namespace bigdir::preload
