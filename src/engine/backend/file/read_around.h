#pragma once

#include <array>

#include "base/mutex.h"
#include "base/units.h"

namespace bigdir {

// Decides when scattered reads of a cold file have hit one region often enough that fetching all of
// it is cheaper than waiting for the rest one by one. Any thread may call.
class ReadAround {
 public:
  static constexpr uint64_t kRegionBytes = 2 * kMiB;

  // Hears of a read that had to wait. Returns whether to fetch the region that holds `offset`.
  bool missed(uint64_t offset);

 private:
  // About what one region costs, in small reads. So a wrong guess at most doubles the waiting.
  static constexpr uint32_t kFewestMisses = 6;
  static constexpr uint32_t kMostMisses = 512;

  struct Region {
    uint64_t number = 0;
    uint32_t misses = 0;
    bool fetched = false;
  };

  Mutex mutex_;
  // Regions share places. Reads that range over far more than this holds never add up, and are far
  // too sparse to gain.
  std::array<Region, 2048> regions_ GUARDED_BY(mutex_);
  uint32_t misses_needed_ GUARDED_BY(mutex_) = kFewestMisses;
};

}  // namespace bigdir
