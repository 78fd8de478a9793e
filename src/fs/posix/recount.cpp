// Counting a store that has no totals: one of format 1, or one whose totals were lost.

#include <absl/container/btree_set.h>

#include <vector>

#include "base/interrupt.h"
#include "fs/posix/damage.h"
#include "fs/posix/ledger.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

constexpr size_t kEntriesPerCount = 256;
constexpr uint64_t kRecordBytesPerEntry = 64;

class Recount {
 public:
  explicit Recount(Store& store) : store_(store) {}

  Status count_tree(Ino top) {
    for (path_ = {{top}}; !path_.empty();) {
      TRY(check_interrupt());
      TRY(store_.update([&](WriteTransaction& tx) { return count_some(tx); }));
    }
    return {};
  }

 private:
  struct Level {
    Ino dir;
    Position after = kListingStart;
    Totals totals;
  };
  struct Child {
    Position position;
    Target target;
  };

  // Takes a run of entries that ends with the first subdirectory.
  Status count_some(WriteTransaction& tx) {
    Level& level = path_.back();
    const Inode dir = TRY(tx.inode(level.dir));
    std::vector<Child> children;
    bool is_last = true;
    if (dir.entries > 0) {
      TRY(ignoring_damage(
          tx.list(dir, level.after, dir.next_stamp, [&](const Entry& entry) -> Result<bool> {
            children.push_back({entry.position, TRY(target_of(tx, dir, entry))});
            is_last = children.size() < kEntriesPerCount && entry.type != FileType::kDirectory;
            return is_last;
          })));
    }
    Mutator& store =
        *TRY(tx.admit({.bytes = children.size() * kRecordBytesPerEntry, .in_place = true}));

    Ino below = kNoIno;
    for (auto& [position, target] : children) {
      level.after = position;
      if (target.state != Target::State::kSound) continue;
      if (count_name(store, {level.dir, position}, target.inode, level.totals) &&
          target.inode.attr.is_directory()) {
        below = target.inode.ino();
      }
    }
    if (below != kNoIno) path_.push_back({below});
    if (is_last) finish_directory(store, dir);
    return {};
  }

  // Returns whether it is the first name of `inode`.
  bool count_name(Mutator& store, Link link, Inode& inode, Totals& totals) {
    const bool may_recur = inode.attr.is_directory() || inode.attr.links > 1;
    if (may_recur && !seen_.insert(inode.ino()).second) {
      store.put_note(further_name_key(inode.ino(), link), encode_link(link).view());
      ++totals.further_names;
      return false;
    }
    totals += weight_of(inode.attr);
    if (link != Link{inode.parent, inode.position}) {
      inode.parent = link.dir;
      inode.position = link.position;
      store.put(inode);
    }
    return true;
  }

  void finish_directory(Mutator& store, const Inode& dir) {
    Totals totals = path_.back().totals;
    totals.apparent_bytes += dir.attr.size;
    if (totals != Totals()) {
      store.put_note(note_key(NoteList::kFolded, dir.ino()), encode_folded(totals).view());
    }
    path_.pop_back();
    if (!path_.empty()) path_.back().totals += totals;
  }

  Store& store_;
  std::vector<Level> path_;
  absl::btree_set<Ino> seen_;
};

}  // namespace

Status recount(Store& store, Ledger& ledger) {
  TRY(store.update([](WriteTransaction& tx) -> Status {
    Mutator& changes = *TRY(tx.admit({.frees_space = true}));
    changes.put_note(note_key(NoteList::kCounted), {});
    changes.erase_notes({note_key(NoteList::kUnfolded), kAllFurtherNames.end});
    return {};
  }));
  Recount count(store);
  for (Ino top = kRootIno; top != kNoIno;) {
    TRY(count.count_tree(top));
    top = TRY(store.view([&](ReadTransaction& tx) { return next_removed_tree(tx, top); }));
  }
  return store.update([&](WriteTransaction& tx) -> Status {
    ledger.set_counted(*TRY(tx.admit({.frees_space = true})), true);
    return {};
  });
}

}  // namespace bigdir::posix
