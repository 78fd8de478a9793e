#pragma once

#include <absl/container/btree_set.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "base/worker.h"
#include "fs/posix/update.h"

namespace bigdir::posix {

// Frees detached trees, a slice at a time, on a thread that starts with the first of them.
//
// A detached tree is an orphan directory that still has entries. Below its top it is an ordinary
// tree after every transaction, so after a crash the work simply begins again with what is left.
class Reclaimer {
 public:
  explicit Reclaimer(State& state) : state_(state) {}

  // Makes these directories appear removed to callers that still refer to them.
  void note_detached(absl::btree_set<Ino>& directories);
  bool is_detached(Ino dir) const {
    if (!has_detached_.load(std::memory_order_relaxed)) return false;
    const Lock lock(mutex_);
    return detached_.contains(dir);
  }
  void report(Stats& stats) const;

  // These run transactions of their own.
  // Removes the names of multiply linked files from a detached directory, to correct their counts.
  Status unlink_linked_files(Ino dir);
  void add_tree(Ino top);
  Status finish(absl::FunctionRef<Status(uint64_t files)> on_progress);
  // What is left waits for the next mount.
  void stop();

 private:
  struct Cursor {
    Ino dir = kNoIno;
    Position after = kListingStart;
  };
  struct Slice;
  enum class Take : uint8_t { kAll, kLinkedFiles };

  NextRun run_in_background();
  // How many files have been freed so far, or nothing if there is no more to do.
  Result<std::optional<uint64_t>> free_some();
  Status free_slice(ReadTransaction& tx, Update& update) REQUIRES(mutex_);
  static Result<Slice> gather(ReadTransaction& tx, const Cursor& cursor, Take take);
  Result<Editor> remove(Update& update, Slice& slice) REQUIRES(mutex_);

  State& state_;

  mutable Mutex mutex_;  // Taken after the store's lock.
  absl::btree_set<Ino> detached_ GUARDED_BY(mutex_);
  std::deque<Ino> trees_ GUARDED_BY(mutex_);
  std::vector<Cursor> path_ GUARDED_BY(mutex_);  // Into the first of `trees_`.
  uint64_t freed_files_ GUARDED_BY(mutex_) = 0;
  // Spares readers the lock. It changes only in write transactions.
  std::atomic<bool> has_detached_ = false;

  // Touched only by the worker.
  bool has_waited_ = false;
  int last_error_ = 0;

  std::once_flag started_;
  Worker worker_;
};

}  // namespace bigdir::posix
