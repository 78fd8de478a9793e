#pragma once

#include <absl/container/btree_set.h>

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/worker.h"
#include "fs/bulk.h"
#include "fs/posix/holds.h"
#include "fs/posix/store.h"

namespace bigdir::posix {

// Frees detached trees, a slice at a time, on a thread that starts with the first of them.
//
// A detached tree is an orphan directory that still has entries. Below its top it is an ordinary
// tree after every step, so after a crash the work simply begins again with what is left.
class Reclaimer {
 public:
  using DropLink = std::function<void(Transaction&, Inode&)>;

  Reclaimer(Store& store, const Holds& holds, Environment& environment, DropLink drop_link)
      : store_(store), holds_(holds), environment_(environment), drop_link_(std::move(drop_link)) {}

  // Inside steps. Those who still hold a directory of a detached tree must find it removed.
  void note_detached(absl::btree_set<Ino>& directories);
  bool is_detached(Ino dir) const { return detached_.contains(dir); }
  // It is asked to drop the names and link counts of held inodes, which it might keep for ever.
  void attach(FrontCache* front) { front_ = front; }
  void report(Stats& stats) const;

  // Outside steps.
  // Removes the names of multiply linked files from a detached directory, to correct their counts.
  Status unlink_linked_files(Ino dir, RemovalObserver& observer);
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

  NextTurn take_turn();
  // How many files have been freed so far, or nothing if there is no more to do.
  Result<std::optional<uint64_t>> free_some();
  Status step(Transaction& tx);
  static Result<Slice> gather(Transaction& tx, const Cursor& cursor, Take take);
  Status remove(Transaction& tx, Slice& slice);

  Store& store_;
  const Holds& holds_;
  Environment& environment_;
  const DropLink drop_link_;

  // Touched only inside steps.
  FrontCache* front_ = nullptr;
  absl::btree_set<Ino> detached_;
  std::deque<Ino> trees_;
  std::vector<Cursor> path_;  // Into the first of `trees_`.
  uint64_t freed_files_ = 0;

  // Touched only by the worker.
  bool has_waited_ = false;
  int last_error_ = 0;

  std::once_flag started_;
  Worker worker_;
};

}  // namespace bigdir::posix
