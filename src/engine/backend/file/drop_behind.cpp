#include "engine/backend/file/drop_behind.h"

#include <algorithm>

namespace bigdir {

std::optional<uint64_t> DropBehind::passed(uint64_t offset, uint64_t length) {
  const uint64_t number = offset / kRegionBytes;
  const Lock lock(mutex_);
  if (const auto open = std::ranges::find(regions_, number, &Region::number);
      open != regions_.end()) {
    open->read_bytes += length;
    return std::nullopt;
  }
  regions_.push_back({number, length});
  if (regions_.size() <= kOpenRegions) return std::nullopt;
  const Region oldest = regions_.front();
  regions_.erase(regions_.begin());
  if (oldest.read_bytes < kRegionBytes / 4 * 3) return std::nullopt;
  return oldest.number * kRegionBytes;
}

}  // namespace bigdir
