#pragma once

#include "base/worker.h"
#include "engine/cleaner.h"
#include "engine/mender.h"
#include "engine/space_reserve.h"

namespace bigdir {

// Decides when to commit, checkpoint, clean and give space back, on two threads so that a long
// checkpoint delays no commit.
class Scheduler {
 public:
  Scheduler(EngineContext& context, SlotPool& slots, Committer& committer,
            Checkpointer& checkpointer, Cleaner& cleaner, Mender& mender, uint64_t cap_bytes);

  void start();
  bool try_stop();
  // Does on the calling thread whatever is due.
  void run_background_work();
  // Call when something other than a transaction has freed space.
  void wake() { checkpoint_worker_.wake(); }

  // Call before each change. It wakes the workers when their work is due.
  void expect_change(State& state) REQUIRES(context_.mutex);
  // No more than can be written in about half a second, or else an fsync would wait too long.
  uint64_t dirty_limit_bytes() const;
  SpaceReserve space_reserve() const { return {context_, slots_, cap_bytes_}; }

 private:
  // The segments that are kept only for readers that cannot pin them.
  struct PendingDeletions {
    uint64_t past_grace_bytes = 0;
    bool any_in_grace = false;
  };

  NextRun commit_if_due();
  void reserve_ahead();
  NextRun checkpoint_if_due();
  Result<NextRun> maintain();
  bool commit_is_urgent(const State& state) const;
  bool checkpoint_is_urgent(const State& state) const;
  PendingDeletions count_pending_deletions() REQUIRES(checkpointer_.mutex);

  EngineContext& context_;
  SlotPool& slots_;
  Committer& committer_;
  Checkpointer& checkpointer_;
  Cleaner& cleaner_;
  Mender& mender_;
  const BackendTraits traits_;
  const uint64_t cap_bytes_;

  // These keep each worker from being woken twice for the same urgent work.
  uint64_t woken_for_epoch_ GUARDED_BY(context_.mutex) = 0;
  bool woken_for_checkpoint_ GUARDED_BY(context_.mutex) = false;
  Duration last_change_ GUARDED_BY(context_.mutex){};
  Duration last_checkpoint_ GUARDED_BY(checkpointer_.mutex){};

  Worker commit_worker_;
  Worker checkpoint_worker_;
};

}  // namespace bigdir
