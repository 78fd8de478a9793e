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
  Indexer(Engine& engine, kv::Guarded<IndexCache>& cache) : engine_(engine), cache_(cache) {}

  // From any thread, outside a transaction.
  void start();
  void run_background_work();
  // For a caller that cannot go on until sealed tables are gone. It never fails.
  Status store_tables();
  // Stores every table that is worth it, and finishes the merges that are short.
  void finish();

  // From anywhere.
  void wake() { worker_.wake(); }
  // Has a damaged index built again, from the entries.
  void rebuild(IndexCache& cache, DirIndex& index, const Error& cause) const;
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
  bool run_slice() EXCLUDES(mutex_);
  bool store_queued() REQUIRES(mutex_);
  bool advance_merge() REQUIRES(mutex_);
  bool begin_merge() REQUIRES(mutex_);

  bool store_table(const IndexRef& index) REQUIRES(mutex_);
  // Stores what is ready. With `last`, the run then takes its place in the index.
  Status flush(Draft& draft, RunBuilder& builder, bool last) REQUIRES(mutex_);
  void save_manifest(kv::WriteTransaction& tx, const DirIndex& index, uint32_t draft_id);
  void abandon(Draft& draft, const Error& cause) REQUIRES(mutex_);
  // An update that touches only the indexes in memory, and so cannot fail.
  void with_cache(absl::FunctionRef<void(IndexCache&)> work);

  Engine& engine_;
  kv::Guarded<IndexCache>& cache_;

  // Held for one slice of work. Taken before the engine's locks.
  Mutex mutex_;
  std::optional<Merge> merge_ GUARDED_BY(mutex_);
  std::deque<IndexRef> to_merge_ GUARDED_BY(mutex_);
  uint64_t longest_merge_ GUARDED_BY(mutex_) = ~uint64_t{0};

  std::atomic<uint64_t> runs_stored_ = 0;
  std::atomic<uint64_t> merges_ = 0;

  Worker worker_;
};

}  // namespace bigdir
