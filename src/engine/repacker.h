#pragma once

#include "engine/checkpointer.h"
#include "engine/cleaning_policy.h"

namespace bigdir {

// Cleans the segments that snapshots hold. The usage table counts only what the present tree has,
// so a census first finds what the snapshots need besides. That is then relocated in all the trees.
class Repacker {
 public:
  Repacker(EngineContext& context, SlotPool& slots, Checkpointer& checkpointer)
      : context_(context), slots_(slots), checkpointer_(checkpointer) {}

  // Empties a few of the emptiest. False if that would gain nothing, or there is no space for it.
  Result<bool> repack(const CleaningPolicy& policy) REQUIRES(checkpointer_.mutex);
  // Call when a tree has gone, and with it the need for its blocks.
  void expect_dead_blocks() REQUIRES(checkpointer_.mutex) { explained_bytes_ = 0; }

  uint64_t moved_bytes() const { return moved_bytes_; }

 private:
  // Snapshots hold it, and no clone reads it.
  bool may_move(SegmentId id, const Segment& segment) REQUIRES(checkpointer_.mutex);
  // What those segments take beyond the present tree's blocks. It bounds the gain.
  uint64_t unexplained_bytes(const CleaningPolicy& policy) REQUIRES(checkpointer_.mutex);
  Status take_census() REQUIRES(checkpointer_.mutex);
  std::vector<Victim> candidates(const CleaningPolicy& policy) REQUIRES(checkpointer_.mutex);
  // Shortens `victims` to those that one round can take.
  Result<CheckpointPlan> plan_for(std::vector<Victim>& victims) REQUIRES(checkpointer_.mutex);
  Result<bool> empty(std::vector<Victim> victims) REQUIRES(checkpointer_.mutex);

  EngineContext& context_;
  SlotPool& slots_;
  Checkpointer& checkpointer_;
  // What the last census found to be needed by snapshots, or not worth cleaning.
  uint64_t explained_bytes_ GUARDED_BY(checkpointer_.mutex) = 0;
  bool is_under_way_ GUARDED_BY(checkpointer_.mutex) = false;
  std::atomic<uint64_t> moved_bytes_ = 0;
};

}  // namespace bigdir
