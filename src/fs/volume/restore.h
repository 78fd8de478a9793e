#pragma once

#include "fs/volume/volume.h"

namespace bigdir {

// Makes `path`, and all below it, what it is in a snapshot, atomically. The rest stays as it is.
// The backend must be open for writing. No symbolic link on the way is followed.
Status roll_back_path(std::unique_ptr<Backend> backend, const VolumeOptions& options,
                      const std::string& snapshot, std::string_view path, Environment& environment);

}  // namespace bigdir
