#pragma once

#include <absl/container/btree_set.h>

#include <atomic>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "fs/caller.h"
#include "fs/posix/store.h"

namespace bigdir::posix {

// Checks that the caller may empty every directory of a tree that is about to be removed. That
// takes many transactions, so it rechecks directories that change in between. It is used only
// inside write transactions.
class TreeCheck {
 public:
  explicit TreeCheck(const Caller& caller) : caller_(caller) {}

  // Does one transaction's share, and starts over if `top` differs from the last call's. True if
  // the tree may be removed in this transaction. An error names the path in the way.
  Result<bool> advance(ReadTransaction& tx, Ino top);

  void note_change(Ino dir);
  void note_move(Ino dir);

  // Complete once `advance` has returned true.
  absl::btree_set<Ino>& directories() { return directories_; }
  const absl::btree_set<Ino>& with_linked_files() const { return with_linked_files_; }

 private:
  struct Visit {
    Ino ino = kNoIno;
    std::string name;
    bool permitted = false;
    Position after = kListingStart;  // Among all entries until permitted, then subdirectories.
  };

  Status start_over(Ino top);
  Status count_retry();
  Status work_on_last_visit(ReadTransaction& tx);
  // False if it must be called again.
  Result<bool> check_emptiable(ReadTransaction& tx, const Inode& dir, Visit& visit);
  Error denial(int code, std::string_view last_name) const;

  const Caller& caller_;
  Ino top_ = kNoIno;
  std::vector<Visit> path_;
  absl::btree_set<Ino> directories_;
  absl::btree_set<Ino> with_linked_files_;
  absl::btree_set<Ino> changed_;
  bool revisiting_ = false;
  uint64_t retries_ = 0;
  int64_t work_left_ = 0;
};

// The checks under way. Changes are noted inside the write transaction that makes them.
class TreeChecks {
 public:
  void add(TreeCheck& check) {
    const Lock lock(mutex_);
    active_.push_back(&check);
    has_any_ = true;
  }
  void remove(TreeCheck& check) {
    const Lock lock(mutex_);
    std::erase(active_, &check);
    has_any_ = !active_.empty();
  }

  // It gained a name, or its permissions or flags changed. Losing a name cannot forbid a removal.
  void note_change(const Inode& inode) {
    if (!has_any_ || !inode.attr.is_directory()) return;
    const Lock lock(mutex_);
    for (TreeCheck* check : active_) check->note_change(inode.ino());
  }
  // A directory has another parent.
  void note_move(Ino dir) {
    const Lock lock(mutex_);
    for (TreeCheck* check : active_) check->note_move(dir);
  }

 private:
  Mutex mutex_;
  std::vector<TreeCheck*> active_ GUARDED_BY(mutex_);
  std::atomic<bool> has_any_ = false;  // Spares each create the lock.
};

}  // namespace bigdir::posix
