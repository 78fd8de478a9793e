#pragma once

#include "engine/repacker.h"
#include "engine/segment/scan.h"

namespace bigdir {

// Frees segments that are mostly dead. Their pages are made dirty again and their nodes are
// touched, so the ordinary commit and checkpoint move them. Segments that a snapshot holds are for
// the Repacker.
class Cleaner {
 public:
  using Policy = CleaningPolicy;

  Cleaner(EngineContext& context, SlotPool& slots, Committer& committer, Checkpointer& checkpointer)
      : context_(context),
        slots_(slots),
        committer_(committer),
        checkpointer_(checkpointer),
        repacker_(context, slots, checkpointer) {}

  // Empties a few of the emptiest segments, with a checkpoint. False if there was nothing to do, or
  // no space to do it.
  Result<bool> clean(const Policy& policy) REQUIRES(checkpointer_.mutex);

  // See Repacker.
  void expect_dead_blocks() REQUIRES(checkpointer_.mutex) { repacker_.expect_dead_blocks(); }

  uint64_t repacked_bytes() const { return repacker_.moved_bytes(); }
  uint64_t moved_bytes() const { return moved_bytes_ + repacker_.moved_bytes(); }

 private:
  Result<bool> clean_unshared(const Policy& policy) REQUIRES(checkpointer_.mutex);
  std::vector<Victim> candidates(const Policy& policy) REQUIRES(checkpointer_.mutex);
  // ENOSPC if only a part could be moved for now. Damaged blocks stay where they are.
  Status evacuate(const Victim& victim, CheckpointPlan& plan) REQUIRES(checkpointer_.mutex);
  Status touch_node(const ScannedBlock& node, SegmentId segment, CheckpointPlan& plan);
  // Keeps the moved pages within the limits on memory and space. ENOSPC if the round must end.
  Status throttle_moves();
  // False if the page is dead.
  Result<bool> move_page(const ScannedBlock& found, SegmentId segment);

  EngineContext& context_;
  SlotPool& slots_;
  Committer& committer_;
  Checkpointer& checkpointer_;
  Repacker repacker_;
  std::atomic<uint64_t> moved_bytes_ = 0;
};

}  // namespace bigdir
