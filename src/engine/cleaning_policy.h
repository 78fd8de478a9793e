#pragma once

#include <algorithm>
#include <vector>

#include "engine/usage_table.h"

namespace bigdir {

// A segment that may be emptied.
struct Victim {
  SegmentId id;
  Segment segment;
  uint64_t needed_bytes = 0;
};

// A slot takes its full size. An object takes its length, plus a penalty against small ones.
inline uint64_t footprint_of(const Segment& segment, const Backend& backend) {
  const uint64_t segment_bytes = backend.segment_bytes();
  return backend.traits().appends ? segment_bytes
                                  : std::min(segment_bytes, segment.length + segment_bytes / 32);
}

// Which segments are worth emptying.
struct CleaningPolicy {
  uint64_t max_live_percent = 0;
  bool takes_any_dead_block = false;
  // Do nothing unless those segments have this much dead space between them.
  uint64_t min_gain_bytes = 0;
  // Only segments older than this.
  uint64_t below_serial = ~uint64_t{0};
  // The segments from this slot on are emptied however full they are.
  uint64_t first_unwanted_slot = kMaxSlots;

  bool wants(const Victim& victim, const Backend& backend) const {
    const bool is_wasteful =
        victim.needed_bytes * 100 <= footprint_of(victim.segment, backend) * max_live_percent ||
        (takes_any_dead_block && victim.needed_bytes < victim.segment.length);
    return (is_wasteful || victim.id.slot >= first_unwanted_slot) && !victim.segment.stuck &&
           victim.id.serial < below_serial;
  }

  // The emptiest of those that it wants, or none.
  std::vector<Victim> choose(std::vector<Victim> wanted, const Backend& backend) const {
    constexpr size_t kMaxVictims = 256;
    uint64_t gain = 0;
    for (const Victim& victim : wanted)
      gain += footprint_of(victim.segment, backend) - victim.needed_bytes;
    if (gain < min_gain_bytes) return {};
    std::ranges::sort(wanted, {}, [](const Victim& victim) {
      return std::pair(victim.needed_bytes, victim.id.serial);
    });
    wanted.resize(std::min(wanted.size(), kMaxVictims));
    return wanted;
  }
};

}  // namespace bigdir
