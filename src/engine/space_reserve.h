#pragma once

#include <algorithm>

#include "engine/context.h"
#include "engine/segment/slot_pool.h"

namespace bigdir {

// What a transaction is about to do to the volume's size. One that does not grow it may use the
// reserve.
enum class Intent : uint8_t {
  kGrow,
  kUndecided,  // It changes records in place, and is admitted again for any pages.
  kReplace,    // It frees as much as it takes, unless a snapshot holds that.
  kFree,
};

// How much will be written for the changes that have been accepted, by commits and checkpoints.
inline uint64_t pending_write_bytes(const State& state, const EngineSettings& settings) {
  constexpr uint64_t kBytesPerChange = 32;  // A key and, for a page, its pointer.
  uint64_t metadata = state.active->uncommitted_log_bytes();
  for (const Memtable* memtable : {state.active.get(), state.frozen.get()}) {
    if (memtable == nullptr) break;
    const ChangeSet& changes = memtable->changes();
    // A leaf for each cluster, and an allowance for its parents and neighbours.
    const uint64_t rewritten =
        std::min(changes.clusters() * settings.node_bytes * 3 / 2, state.checkpoint.tree_bytes);
    metadata += rewritten + memtable->value_bytes() + changes.size() * kBytesPerChange;
  }
  return state.dirty_bytes() + metadata * settings.metadata_copies;
}
inline uint64_t pending_write_bytes(EngineContext& context) EXCLUDES(context.mutex) {
  return context.peek(
      [&](const State& state) { return pending_write_bytes(state, context.settings); });
}

// Whether so much can be written beyond the pending writes. It reserves that.
inline Result<bool> has_space_for(uint64_t bytes, EngineContext& context, SlotPool& slots) {
  const uint64_t needed = bytes + pending_write_bytes(context);
  TRY(slots.reserve(needed));
  return slots.available_bytes() >= needed;
}

// How much space must be left, beyond the pending writes, for each kind of work to be accepted.
class SpaceReserve {
 public:
  SpaceReserve(const EngineContext& context, const SlotPool& slots, uint64_t cap_bytes = 0)
      : segment_bytes_(context.backend.segment_bytes()),
        node_bytes_(context.settings.node_bytes * context.settings.metadata_copies),
        streams_(1 + 2 * context.settings.metadata_copies),
        size_bytes_(cap_bytes != 0 ? cap_bytes : slots.used_bytes()) {}

  // Needed by any work: the streams of data, logs and nodes may each have to start a segment.
  uint64_t floor_bytes() const { return streams_ * segment_bytes_; }
  // Deletes fail below this much free space. The remainder is reserved for the cleaner: with less,
  // a round would cost more than it frees, and a full volume would stay full.
  uint64_t last_resort_bytes() const {
    return floor_bytes() + std::max(segment_bytes_, kNodesPerRound * node_bytes_);
  }
  // Below this, a delete first checkpoints and cleans.
  uint64_t delete_bytes() const { return last_resort_bytes() + segment_bytes_; }
  // Growth fails below this. It includes a twentieth of the size, so that by the time deletes have
  // used it up, some segments are dead enough to be worth cleaning.
  uint64_t grow_bytes() const {
    return delete_bytes() + 2 * segment_bytes_ + std::min(size_bytes_ / 20, 256 * kMiB);
  }
  uint64_t bytes_for(Intent intent) const {
    return intent == Intent::kGrow ? grow_bytes() : delete_bytes();
  }

 private:
  static constexpr uint64_t kNodesPerRound = 64;

  uint64_t segment_bytes_;
  uint64_t node_bytes_;
  uint64_t streams_;
  uint64_t size_bytes_;
};

}  // namespace bigdir
