#pragma once

#include <absl/container/btree_set.h>

#include <string>
#include <vector>

#include "base/mutex.h"
#include "fs/caller.h"
#include "fs/posix/store.h"

namespace bigdir::posix {

// A look at every directory of a tree that is about to be removed, to learn whether the caller may
// empty them all. It takes many steps, so it is told of changes in between and looks again.
// It is used only inside write transactions.
class Survey {
 public:
  explicit Survey(const Caller& caller) : caller_(caller) {}

  // Does a step's worth, of a new survey if `top` is not the directory of the last call. True if
  // the tree, as it is in this very step, may be removed. An error names the place in the way.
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
  Status count_setback();
  Status work_on_last_visit(ReadTransaction& tx);
  // False if it must be called again.
  Result<bool> check_emptiable(ReadTransaction& tx, const Inode& dir, Visit& visit);
  Error refusal(int code, std::string_view last_name) const;

  const Caller& caller_;
  Ino top_ = kNoIno;
  std::vector<Visit> path_;
  absl::btree_set<Ino> directories_;
  absl::btree_set<Ino> with_linked_files_;
  absl::btree_set<Ino> changed_;
  bool revisiting_ = false;
  uint64_t setbacks_ = 0;
  int64_t work_left_ = 0;
};

// The surveys under way. Changes are noted inside the write transaction that makes them.
class Surveys {
 public:
  void add(Survey& survey) {
    const Lock lock(mutex_);
    active_.push_back(&survey);
  }
  void remove(Survey& survey) {
    const Lock lock(mutex_);
    std::erase(active_, &survey);
  }

  // It gained a name, or its permissions or flags changed. Losing a name cannot forbid a removal.
  void note_change(const Inode& inode) {
    if (!inode.attr.is_directory()) return;
    const Lock lock(mutex_);
    for (Survey* survey : active_) survey->note_change(inode.ino());
  }
  // A directory has another parent.
  void note_move(Ino dir) {
    const Lock lock(mutex_);
    for (Survey* survey : active_) survey->note_move(dir);
  }

 private:
  Mutex mutex_;
  std::vector<Survey*> active_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::posix
