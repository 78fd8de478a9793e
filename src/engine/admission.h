#pragma once

#include "engine/scheduler.h"
#include "engine/transaction.h"
#include "engine/write_throttle.h"

namespace bigdir {

// Admission control: accepts a change only if it is sure to fit, in memory and on disk. That is why
// ENOSPC comes at the write and not from a later commit. A caller that must wait starts the commit
// or checkpoint that it waits for.
class Admission {
 public:
  // `byte_cap` limits what a bucket needs, whose segments are seldom full. Zero is no limit.
  Admission(EngineContext& context, SlotPool& slots, Committer& committer,
            Checkpointer& checkpointer, Cleaner& cleaner, Scheduler& scheduler, uint64_t byte_cap)
      : context_(context),
        slots_(slots),
        committer_(committer),
        checkpointer_(checkpointer),
        cleaner_(cleaner),
        scheduler_(scheduler),
        byte_cap_(byte_cap) {}

  Status admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) REQUIRES(context_.mutex);
  // Whether `bytes` of changes would be admitted with no more than a short pause. In a bucket even
  // a small change may have to wait, for the page that it is part of.
  bool has_room(const State& state, uint64_t bytes) const;
  void report(Stats& stats) const REQUIRES(context_.mutex);

 private:
  Status admit_to_memory(kv::WriteTransaction& tx, uint64_t bytes) REQUIRES(context_.mutex);
  Status admit_to_disk(kv::WriteTransaction& tx, uint64_t bytes, Intent intent)
      REQUIRES(context_.mutex);
  Status admit_to_byte_cap(kv::WriteTransaction& tx, uint64_t bytes, Intent intent)
      REQUIRES(context_.mutex);
  Status drain_memtable();
  // Frees enough space for a transaction of `bytes` and its reserve, or gives ENOSPC.
  Status reclaim_space(uint64_t bytes, Intent intent) EXCLUDES(checkpointer_.mutex);
  // Checkpoints and cleans until `bytes` are available, or nothing more can be freed.
  Status free_space(uint64_t bytes) REQUIRES(checkpointer_.mutex);
  Error no_space() REQUIRES(checkpointer_.mutex);
  Error full_error() REQUIRES(checkpointer_.mutex);
  uint64_t available_for(Intent intent) const;

  EngineContext& context_;
  SlotPool& slots_;
  Committer& committer_;
  Checkpointer& checkpointer_;
  Cleaner& cleaner_;
  Scheduler& scheduler_;
  const uint64_t byte_cap_;

  WriteThrottle page_throttle_ GUARDED_BY(context_.mutex);
  WriteThrottle memtable_throttle_ GUARDED_BY(context_.mutex);
  Duration paused_ GUARDED_BY(context_.mutex){};
  uint64_t stalls_ GUARDED_BY(context_.mutex) = 0;
  // The generation at which cleaning last did no good. It will do none until something changes.
  std::optional<Generation> exhausted_at_ GUARDED_BY(checkpointer_.mutex);
  bool warned_of_snapshots_ GUARDED_BY(checkpointer_.mutex) = false;
  // The times of the first and the last ENOSPC since the host last filled up.
  Duration host_full_since_ GUARDED_BY(checkpointer_.mutex){};
  std::optional<Duration> host_full_at_ GUARDED_BY(checkpointer_.mutex);
};

}  // namespace bigdir
