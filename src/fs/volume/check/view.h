#pragma once

#include "engine/btree/merge_cursor.h"
#include "fs/volume/check/search.h"
#include "fs/volume/records.h"

namespace bigdir::check {

// The records of one state of a volume. Unlike the engine, it can go on past damage.
class View {
 public:
  // Walks the records of a range that can be read.
  class Cursor {
   public:
    Cursor(View& view, KeyRange range)
        : view_(&view), merged_(view.changes_, ChangeSet::none(), range) {
      next();
    }

    bool valid() const { return key_ != kEndKey; }
    Key key() const { return key_; }
    std::string_view value() const { return value_; }
    void next();

   private:
    View* view_;
    MergeCursor merged_;
    Key key_;
    std::string_view value_;
  };

  // `changes` lie over the tree. `snapshot` is empty for the present state.
  View(EngineContext& context, std::string snapshot, const Checkpoint& checkpoint,
       const Counters& counters, const ChangeSet& changes)
      : context_(context),
        snapshot_(std::move(snapshot)),
        checkpoint_(checkpoint),
        counters_(counters),
        changes_(changes) {}

  Backend& backend() const { return context_.backend; }
  const std::string& snapshot() const { return snapshot_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Counters& counters() const { return counters_; }

  // From now on, the leaves that `search` finds stand in for a damaged node above them.
  void use_search(Search& search) { search_ = &search; }
  bool has_searched() const { return found_leaves_.has_value(); }

  // The value is valid until the next read of the same kind of key.
  Result<std::optional<std::string_view>> get(Key key);
  // kNoInode if there is none, and kDamage if it is damaged.
  Result<Inode> inode(Ino ino);
  Result<std::string> property(Ino ino, Property which);
  Cursor all_of(RecordKind kind);
  Cursor all_of(RecordKind kind, Ino ino) { return {*this, KeyRange::from(record_key(kind, ino))}; }
  // Visits each inode number that has records of this kind, whether or not the inode exists.
  void for_each_owner(RecordKind kind, absl::FunctionRef<void(Ino)> visit);

 private:
  const Leaf& leaf_for(Key key);
  Leaf descend(Key key);
  Leaf found_leaf(Key key, Leaf lost);

  EngineContext& context_;
  const std::string snapshot_;
  const Checkpoint checkpoint_;
  const Counters counters_;
  const ChangeSet& changes_;
  std::array<std::optional<Leaf>, kPageKind + 1> recent_;  // For each kind of record.
  Search* search_ = nullptr;
  std::optional<Search::Leaves> found_leaves_;
};

}  // namespace bigdir::check
