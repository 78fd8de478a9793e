#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "backend/host_file.h"

namespace bigdir {

// A volume in one file. Opening takes the lock that `mode` needs. It waits for a holder that is
// closing, and fails with EBUSY after a moment for one that is not. Errors name the path.
Result<std::unique_ptr<Backend>> open_file_backend(const std::string& path, OpenMode mode,
                                                   HostCache cache = HostCache::kAll);
Result<std::unique_ptr<Backend>> create_file_backend(const std::string& path);

// The same, on any disk.
Result<std::unique_ptr<Backend>> open_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                   OpenMode mode, Environment& environment);
Result<std::unique_ptr<Backend>> create_disk_backend(std::unique_ptr<Disk> disk, std::string name);

}  // namespace bigdir
