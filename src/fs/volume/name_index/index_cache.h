#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <list>

#include "fs/volume/name_index/dir_index.h"

namespace bigdir {

using IndexRef = std::shared_ptr<DirIndex>;

struct IndexLimits {
  uint64_t budget_bytes = 0;
  // A tail of this many names is worth storing, since the scan to rebuild it would be slow.
  uint64_t min_run_names = 0;
  // A tail is sealed at this size, which bounds the pause for growth and the scan after a crash.
  uint64_t max_table_names = 0;
  bool can_store = false;
  uint64_t min_directory_bytes = 0;  // Smaller directories are scanned.
  bool verify = false;               // Compare every lookup with a scan, and abort if they differ.
};

// The indexes that are in memory, under one budget, and the queue of those that need background
// work.
//
// Indexes are evicted by CLOCK: a lookup raises a score, a sweep halves it, and zero evicts. So a
// pass over many directories does not push out those in steady use.
class IndexCache {
 public:
  // `on_spare` is told how much of the budget is unused, whenever that changes.
  IndexCache(const IndexLimits& limits, std::function<void()> on_queued,
             std::function<void(uint64_t)> on_spare)
      : limits_(limits), on_queued_(std::move(on_queued)), on_spare_(std::move(on_spare)) {
    on_spare_(spare_bytes());
  }

  const IndexLimits& limits() const { return limits_; }
  void report(Stats& stats) const;

  // Null if it is not in memory.
  const DirIndex* find(Ino dir) const {
    return last_changed_ != nullptr && last_changed_->dir == dir ? last_changed_ : search(dir);
  }
  DirIndex* find(Ino dir) {
    return last_changed_ = const_cast<DirIndex*>(std::as_const(*this).find(dir));
  }
  static void note_use(const DirIndex& index);
  DirIndex& add(Ino dir, Manifest manifest);
  void drop(DirIndex& index);
  // Replaces an index whose runs cannot be read by an empty one.
  void reset(DirIndex& index);
  // Call after anything that changes an index's memory.
  void recount(DirIndex& index);

  // Whether `bytes` more fit, after looking at up to `effort` other indexes to drop.
  bool evict_for(uint64_t bytes, const DirIndex* keep, uint64_t effort);
  // Space for as many of a run's filters as fit. Tables have priority, since lookups need them.
  Filters make_filters(const Run& run, DirIndex& index);
  // The size of a summary to make while all the runs are merged, or zero. It gets only spare
  // memory.
  uint64_t summary_bytes(const DirIndex& index) const;
  // Memory that belongs to no index yet.
  void count_extra(int64_t bytes) { count(bytes); }

  void queue(DirIndex& index);
  // Seals and queues every tail that is worth storing.
  void queue_all();
  IndexRef take_queued();
  // Whether over half of the records in its runs are of entries that are gone.
  bool needs_purge(const DirIndex& index) const {
    return index.stored_names() > 2 * index.entries + limits_.min_run_names;
  }

  bool is_blocked = false;  // The last run could not be stored, say for lack of space.

 private:
  const DirIndex* search(Ino dir) const;
  void count(int64_t bytes);
  uint64_t bytes_for_tables() const;
  uint64_t spare_bytes() const;
  void seal_if_worth_storing(DirIndex& index);

  const IndexLimits limits_;
  const std::function<void()> on_queued_;
  const std::function<void(uint64_t)> on_spare_;
  std::list<IndexRef> ring_;  // The front is looked at next.
  absl::flat_hash_map<Ino, std::list<IndexRef>::iterator> places_;
  DirIndex* last_changed_ = nullptr;
  std::deque<IndexRef> queue_;
  uint64_t bytes_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace bigdir
