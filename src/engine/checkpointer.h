#pragma once

#include <atomic>

#include "engine/committer.h"
#include "engine/grace.h"
#include "engine/relocation.h"

namespace bigdir {

// A tree that takes the place of the present one, which has no changes over it.
struct Rollback {
  Snapshot state;
  UsageTable::LiveBytes live_bytes;
};

// What a checkpoint does beyond merging the memtable.
struct CheckpointPlan {
  // The nodes on the way to these keys move to a new segment.
  std::vector<Key> touched;
  std::vector<Key> touched_in_usage_table;
  // Start new segments afterwards, so that the present ones can be cleaned or freed.
  bool seal_segments = false;
  std::optional<std::string> new_snapshot;
  std::optional<Generation> old_snapshot;
  std::optional<Relocation> relocation;
  std::optional<Rollback> rollback;
  bool has_twinned_all = false;
};

// Merges the memtable into the tree, keeps the usage table, and frees the segments that nothing
// needs. Callers go on working meanwhile: the merge reads only what no longer changes.
class Checkpointer {
 public:
  // While a copy of it exists, no segment is freed that was in use when it was made.
  using Hold = std::shared_ptr<const void>;

  Checkpointer(EngineContext& context, RetryingBackend& backend, SlotPool& slots,
               Committer& committer, UsageTable usage_table);

  // Held for the whole of a checkpoint, and by whoever reads the usage table. While it is held no
  // segment is freed. Taken before the committer's.
  Mutex mutex;

  // What fails in spite of the backend's retries turns the volume read-only.
  Status checkpoint(CheckpointPlan plan = {}) REQUIRES(mutex);
  // See UsageTable::recount. The next checkpoint stores the result.
  Status recount() REQUIRES(mutex);
  // Whether anything has changed since the last one.
  bool has_changes();

  Hold hold() REQUIRES(mutex) { return hold_below(slots_.next_serial()); }
  // The same for the segments that are yet to come, too.
  Hold hold_all() REQUIRES(mutex) { return hold_below(kHoldsAll); }
  // The segments with lower serials are held. Zero if none is.
  uint64_t held_below() const REQUIRES(mutex);

  // For work that takes `mutex`, if an interrupt or an outage must be able to end the wait.
  JobQueue& jobs() { return jobs_; }

  Grace& grace() { return grace_; }
  UsageTable& usage_table() REQUIRES(mutex) { return usage_table_; }
  // Whether a stream may still have written to it after the usage table's counts were taken.
  bool is_open(SegmentId segment) const REQUIRES(mutex);

  // As of the last checkpoint: the bytes that the tree and the snapshots need.
  uint64_t needed_bytes() const { return needed_bytes_; }
  void report(Stats& stats) const;

 private:
  class TreeWriter;

  Status run(CheckpointPlan& plan) REQUIRES(mutex);
  Hold hold_below(uint64_t limit) REQUIRES(mutex);
  Mirror node_streams() REQUIRES(mutex);
  Status replace_trees(const CheckpointPlan& plan, Checkpoint& next) REQUIRES(mutex);
  void install(const Checkpoint& checkpoint, const Snapshot* state);
  void count_needed_bytes() REQUIRES(mutex);

  EngineContext& context_;
  Backend& backend_;
  SlotPool& slots_;
  Committer& committer_;
  Grace grace_{backend_, slots_};
  UsageTable usage_table_ GUARDED_BY(mutex);
  Stream nodes_ GUARDED_BY(mutex);
  Stream twin_nodes_ GUARDED_BY(mutex);
  std::array<std::optional<SegmentId>, 3> open_ GUARDED_BY(mutex);      // Of data, nodes and twins.
  std::vector<std::weak_ptr<const uint64_t>> holds_ GUARDED_BY(mutex);  // Each has a serial.
  std::atomic<uint64_t> needed_bytes_ = 0;
  std::atomic<uint64_t> checkpoints_ = 0;
  JobQueue jobs_;
};

}  // namespace bigdir
