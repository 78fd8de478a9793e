#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/backend/backend.h"

namespace bigdir {

struct CacheOptions {
  std::string directory;
  std::optional<uint64_t> limit_bytes;
  // Tells the volume that has this superblock from others. Zero if it cannot.
  std::function<uint64_t(std::string_view superblock)> identify;
};

// Puts a disk cache before a backend. It keeps the sectors that were asked for and no others, so
// it never sees the unwritten end of a segment that is growing, and nothing in it goes stale.
//
// The exception is a volume that is replaced by a copy of itself that has diverged. The checksums
// in pointers catch that, so use no cache to copy segments without verifying their blocks.
Result<std::unique_ptr<Backend>> with_disk_cache(std::unique_ptr<Backend> stored,
                                                 CacheOptions options);

}  // namespace bigdir
