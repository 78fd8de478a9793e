#pragma once

#include "engine/backend/backend.h"

namespace bigdir {

// Copies the committed state, with its snapshots, to a backend that was just created. Segments go
// as they are, every block in use is verified, and the superblock goes last.
// Errors name the side that failed.
Status copy_volume(Backend& from, Backend& to, Environment& environment);

}  // namespace bigdir
