#pragma once

#include <absl/container/btree_map.h>

#include <atomic>

#include "fs/posix/notes.h"

namespace bigdir::posix {

// Keeps the totals of every directory, at a cost to a change that does not depend on its depth.
//
// A change adds to the *unfolded* note of its own directory. Folding moves that into the
// directory's *folded* note, and into the unfolded note of its parent. So at all times
//
//   folded + unfolded = its size + the weights of its entries + the folded of its subdirectories
//
// and a directory's totals are its folded note plus the unfolded notes at and below it, of which
// there are few. This object has a copy of them, so that a change reads nothing.
//
// All but the last three methods are called inside a write transaction.
class Ledger {
 public:
  using Unfolded = absl::btree_map<Ino, Totals>;

  // Unless `is_counted` then holds, the store needs a `recount`.
  Status load(ReadTransaction& tx);
  bool is_counted() const { return is_counted_; }
  const Unfolded& unfolded() const { return unfolded_; }

  // The transaction must end with `save`.
  void add(Mutator& store, Ino dir, const Totals& change) {
    if (dir != open_dir_ || open_ == nullptr) open(store, dir);
    *open_ += change;
    is_saved_ = false;
  }
  void save(Mutator& store) {
    if (std::exchange(is_saved_, true)) return;
    store.put_note(note_key(NoteList::kUnfolded, open_dir_), encode_unfolded(*open_));
  }
  // For a directory that will never have an entry again.
  void forget(Mutator& store, Ino dir);
  // `false` is for a change whose weight is lost. The next writer then counts anew.
  void set_counted(Mutator& store, bool is_counted);

  // Whether this process has changed any totals.
  bool has_added() const { return has_added_; }
  // Whether more than `limit` notes are unfolded.
  bool is_due(size_t limit = kMaxUnfolded) const {
    return count_.load(std::memory_order_relaxed) > limit;
  }
  // Runs transactions of its own. It may leave some notes unfolded, and a failure does no harm.
  void fold(Store& store);

 private:
  static constexpr size_t kMaxUnfolded = 1024;

  void open(Mutator& store, Ino dir);
  // Removes a directory's unfolded note, and returns what it said.
  Totals take(Mutator& store, Ino dir);
  // Folds the directory with the highest number below `limit`. Returns it, or kNoIno.
  Result<Ino> fold_one(WriteTransaction& tx, Ino limit);

  Unfolded unfolded_;
  Ino open_dir_ = kNoIno;  // The one that changed last, and its place in `unfolded_`.
  Totals* open_ = nullptr;
  bool is_saved_ = true;
  bool is_counted_ = false;
  std::atomic<size_t> count_ = 0;
  std::atomic<bool> has_added_ = false;
  std::atomic<bool> is_folding_ = false;
};

// Works out all totals, further names and positions from the entries, in many transactions. Nothing
// else may change the store meanwhile. If it is cut short, the store remains uncounted.
Status recount(Store& store, Ledger& ledger);

}  // namespace bigdir::posix
