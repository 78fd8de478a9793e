#pragma once

#include "fs/volume/rig/sim_disk.h"

namespace bigdir::test {

Status make_backup(SimDisk& source, SimDisk& blank);
// Fails unless the backup becomes the source's state, and a crash at any of its changes leaves it
// sound, in that state or the one before.
Status update_backup(SimDisk& source, SimDisk& backup, uint64_t seed);

}  // namespace bigdir::test
