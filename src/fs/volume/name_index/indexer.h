#pragma once

#include "base/worker.h"
#include "fs/volume/name_index/index_cache.h"
#include "fs/volume/name_index/run_merge.h"

namespace bigdir {

// The background work on indexes: it stores sealed tables as runs, and merges runs.
//
// Runs are not logged. They become durable with a checkpoint, together with the entries that they
// cover, so after a crash an index is only shorter, and a scan of the rest completes it.
class Indexer {
 public:
  Indexer(Engine& engine, IndexCache& cache) : engine_(engine), cache_(cache) {}

  // Outside a step, from any thread.
  void start();
  void stop() { worker_.stop(); }
  void run_background_work();
  // For a caller that cannot go on until sealed tables are gone. It never fails.
  Status store_tables();
  // Stores every table that is worth it, and finishes the merges that are short.
  void finish();

  // Inside a step.
  void wake() { worker_.wake(); }
  bool can_free_memory() const { return cache_.limits().can_store && !blocked_; }
  bool needs_purge(const DirIndex& index) const;
  // Replaces an index whose runs cannot be read by an empty one.
  void start_afresh(DirIndex& index, const Error& cause);
  void report(Stats& stats) const;

 private:
  // A run that is being written, in place of `replaces` runs from `at` on.
  struct Draft {
    IndexRef index;
    uint32_t id = 0;
    size_t at = 0;
    size_t replaces = 0;
    bool begun = false;
    Filters filters;
    std::shared_ptr<Summary> summary;  // Only if it replaces the oldest run.
                                       // To be freed outside the lock.
    std::vector<Filters> replaced;
    std::shared_ptr<Summary> replaced_summary;

    int64_t memory_bytes() const {
      return static_cast<int64_t>(filters.memory_bytes() + memory_bytes_of(summary));
    }
  };
  struct Merge {
    Draft draft;
    RunMerge work;
  };

  // Each of these returns whether it did anything.
  bool turn() EXCLUDES(mutex_);
  bool store_queued() REQUIRES(mutex_);
  bool advance_merge() REQUIRES(mutex_);
  bool begin_merge() REQUIRES(mutex_);

  bool store_table(const IndexRef& index) REQUIRES(mutex_);
  // Stores what is ready. With `last`, the run then takes its place in the index.
  Status flush(Draft& draft, RunBuilder& builder, bool last) REQUIRES(mutex_);
  void save_manifest(Access& access, const DirIndex& index, uint32_t draft_id);
  void abandon(Draft& draft, const Error& cause) REQUIRES(mutex_);
  // Runs something that cannot fail under the engine's lock.
  void locked(absl::FunctionRef<void()> work);

  Engine& engine_;
  IndexCache& cache_;

  // Held for one slice of work. Taken before the engine's locks.
  Mutex mutex_;
  std::optional<Merge> merge_ GUARDED_BY(mutex_);
  std::deque<IndexRef> to_merge_ GUARDED_BY(mutex_);
  uint64_t longest_merge_ GUARDED_BY(mutex_) = ~uint64_t{0};

  // Under the engine's lock.
  bool blocked_ = false;  // The last run could not be stored, say for lack of space.
  uint64_t runs_stored_ = 0;
  uint64_t merges_ = 0;

  Worker worker_;
};

}  // namespace bigdir
