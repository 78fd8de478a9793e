#include "engine/backend/file/read_around.h"

#include <algorithm>

namespace bigdir {

bool ReadAround::missed(uint64_t offset) {
  const uint64_t number = offset / kRegionBytes;
  const Lock lock(mutex_);
  Region& region = regions_[number % regions_.size()];
  if (region.number != number) region = {number};
  if (++region.misses < misses_needed_) return false;
  // Needing a region twice means that the host has no room to keep what is fetched.
  misses_needed_ = std::clamp(region.fetched ? 2 * misses_needed_ : misses_needed_ - 1,
                              kFewestMisses, kMostMisses);
  region = {number, 0, true};
  return true;
}

}  // namespace bigdir
