#pragma once

#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/units.h"

namespace bigdir {

// Finds the regions of a file that long reads have streamed through. Behind a mount the kernel
// holds those bytes already, so the host's copy would double their memory. Any thread may call.
class DropBehind {
 public:
  static constexpr uint64_t kRegionBytes = 2 * kMiB;

  // Hears of a long read. Returns the start of a region that is no longer needed, if there is one.
  std::optional<uint64_t> passed(uint64_t offset, uint64_t length);

 private:
  // Reads arrive out of order, and from several streams, so a region is judged only after a while.
  static constexpr size_t kOpenRegions = 16;

  struct Region {
    uint64_t number;
    uint64_t read_bytes;
  };

  Mutex mutex_;
  std::vector<Region> regions_ GUARDED_BY(mutex_);  // The oldest first.
};

}  // namespace bigdir
