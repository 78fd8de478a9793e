#pragma once

#include "engine/checkpointer.h"
#include "engine/segment/scan.h"

namespace bigdir {

// Frees segments that are mostly dead. Their pages are made dirty again and their nodes are
// touched, so the ordinary commit and checkpoint move them. Segments that a snapshot holds stay,
// since moving a shared block would mean rewriting the snapshot.
class Cleaner {
 public:
  // Which segments are worth emptying.
  struct Policy {
    uint64_t max_live_percent = 0;
    bool takes_any_dead_block = false;
    // Do nothing unless those segments have this much dead space between them.
    uint64_t min_gain_bytes = 0;
    // Only segments older than this.
    uint64_t below_serial = ~uint64_t{0};
    // The segments from this slot on are emptied however full they are.
    uint64_t first_unwanted_slot = kMaxSlots;
  };

  Cleaner(EngineContext& context, SlotPool& slots, Committer& committer, Checkpointer& checkpointer)
      : context_(context), slots_(slots), committer_(committer), checkpointer_(checkpointer) {}

  // Empties a few of the emptiest segments, with a checkpoint. False if there was nothing to do, or
  // no space to do it.
  Result<bool> clean(const Policy& policy) REQUIRES(checkpointer_.mutex);

  uint64_t moved_bytes() const { return moved_bytes_; }

 private:
  struct Victim {
    SegmentId id;
    Segment segment;
  };

  std::vector<Victim> candidates(const Policy& policy) REQUIRES(checkpointer_.mutex);
  // Beyond the pending writes.
  Result<bool> has_space_for(uint64_t bytes);
  // ENOSPC if only a part could be moved for now. Damaged blocks stay where they are.
  Status evacuate(const Victim& victim, CheckpointPlan& plan);
  Status touch_node(const ScannedBlock& node, SegmentId segment, CheckpointPlan& plan);
  // Keeps the moved pages within the limits on memory and space. ENOSPC if the round must end.
  Status throttle_moves();
  // False if the page is dead.
  Result<bool> move_page(const ScannedBlock& found, SegmentId segment);

  EngineContext& context_;
  SlotPool& slots_;
  Committer& committer_;
  Checkpointer& checkpointer_;
  std::atomic<uint64_t> moved_bytes_ = 0;
};

}  // namespace bigdir
