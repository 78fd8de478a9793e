#pragma once

#include <memory>
#include <string>

#include "backend/disk.h"

namespace bigdir {

Result<std::unique_ptr<Disk>> open_host_file(const std::string& path, bool writable);

// Fails if the path exists. The file is removed again if it is closed before its first sync.
Result<std::unique_ptr<Disk>> create_host_file(const std::string& path);

}  // namespace bigdir
