#pragma once

#include <memory>
#include <string>

#include "engine/backend/file/disk.h"

namespace bigdir {

// What the host should keep in memory of what was read. Behind a mount, the kernel has file data.
enum class HostCache : uint8_t { kAll, kNoStreams };

Result<std::unique_ptr<Disk>> open_host_file(const std::string& path, bool writable,
                                             HostCache cache = HostCache::kAll);

// Fails if the path exists. The file is removed again if it is closed before its first sync.
Result<std::unique_ptr<Disk>> create_host_file(const std::string& path);

}  // namespace bigdir
