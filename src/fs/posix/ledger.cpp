#include "fs/posix/ledger.h"

namespace bigdir::posix {
namespace {

// A parent mostly has a lower number than its child, and one sweep from the highest number down
// then folds everything. Each directory that was moved into a newer one needs another.
constexpr int kMaxSweeps = 4;

}  // namespace

Status Ledger::load(ReadTransaction& tx) {
  Unfolded loaded;
  if (!TRY(has_note(tx, note_key(NoteList::kCounted)))) return {};
  TRY(tx.notes(all_in(NoteList::kUnfolded),
               [&](NoteKey key, std::string_view note) -> Result<bool> {
                 loaded[directory_of(key)] = TRY(decode_unfolded(note));
                 return true;
               }));
  unfolded_ = std::move(loaded);
  count_ = unfolded_.size();
  is_counted_ = true;
  return {};
}

void Ledger::open(Mutator& store, Ino dir) {
  save(store);
  has_added_.store(true, std::memory_order_relaxed);
  open_dir_ = dir;
  open_ = &unfolded_[dir];
  count_.store(unfolded_.size(), std::memory_order_relaxed);
}

Totals Ledger::take(Mutator& store, Ino dir) {
  const auto found = unfolded_.find(dir);
  if (found == unfolded_.end()) return {};
  save(store);
  const Totals change = found->second;
  unfolded_.erase(found);
  open_ = nullptr;
  count_.store(unfolded_.size(), std::memory_order_relaxed);
  store.put_note(note_key(NoteList::kUnfolded, dir), {});
  return change;
}

void Ledger::forget(Mutator& store, Ino dir) {
  take(store, dir);
  store.put_note(note_key(NoteList::kFolded, dir), {});
}

void Ledger::set_counted(Mutator& store, bool is_counted) {
  if (std::exchange(is_counted_, is_counted) == is_counted) return;
  store.put_note(note_key(NoteList::kCounted), is_counted ? "\x01" : "");
}

void Ledger::fold(Store& store) {
  if (store.defers_housekeeping() || is_folding_.exchange(true)) return;
  Result<Ino> last = kNoIno;
  for (int sweep = 0; sweep < kMaxSweeps && last.ok() && is_due(0); ++sweep) {
    last = Ino{UINT64_MAX};
    while (last.ok() && *last != kNoIno) {
      last = store.update([&](WriteTransaction& tx) { return fold_one(tx, *last); });
    }
  }
  is_folding_ = false;
}

Result<Ino> Ledger::fold_one(WriteTransaction& tx, Ino limit) {
  const auto above = unfolded_.lower_bound(limit);
  if (above == unfolded_.begin()) return kNoIno;
  const Ino ino = std::prev(above)->first;
  const Result<Inode> dir = tx.inode(ino);
  Result<Totals> folded = dir.ok() ? folded_totals(tx, ino) : dir.error();
  if (!folded.ok() && !folded.is(Error::kDamage, Error::kNoInode)) return folded.error();
  Mutator& store = *TRY(tx.admit({.frees_space = true}));

  const Totals change = take(store, ino);
  if (!folded.ok()) set_counted(store, false);
  if (!folded.ok() || change == Totals()) return ino;
  store.put_note(note_key(NoteList::kFolded, ino), encode_folded(*folded += change).view());
  // A removed tree no longer counts in its parent.
  if (ino != kRootIno && dir->attr.links > 0 && dir->parent != kNoIno) {
    add(store, dir->parent, change);
    save(store);
  }
  return ino;
}

}  // namespace bigdir::posix
