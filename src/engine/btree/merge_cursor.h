#pragma once

#include <algorithm>

#include "engine/btree/change_set.h"
#include "engine/btree/tree.h"

namespace bigdir {

// Iterates over a tree and two change sets above it as one ordered map. The newest layer wins, and
// tombstones are skipped. Any change to the sets invalidates it.
class MergeCursor {
 public:
  MergeCursor(const ChangeSet& newer, const ChangeSet& older, KeyRange range)
      : newer_(newer, range.begin),
        older_(older, range.begin),
        in_tree_(range.begin),
        end_(range.end) {}

  // Calls `visit(key, value, is_dirty_page)` until that returns false or the range ends. The next
  // call resumes there. `leaf_for(key)` returns a Result<Leaf>, and is called only when the leaf is
  // needed. A damaged leaf fails the scan, unless `damage` is given to take its error.
  template <class LeafSource, class Visitor>
  Status scan(LeafSource leaf_for, Visitor visit, Status* damage = nullptr) {
    for (;;) {
      const Key changed = newer_.key() < older_.key() ? newer_.key() : older_.key();
      if (!(changed < end_) && !(in_tree_ < end_)) return {};
      // A change replaces whatever the tree has there, so a dense run of them needs no leaf.
      if (changed == in_tree_ && index_ == leaf_size_) in_tree_ = changed.successor();
      if (changed < in_tree_) {
        const bool is_newer = changed == newer_.key();
        const KeyChange& change = is_newer ? newer_.change() : older_.change();
        if (is_newer) newer_.next();
        if (changed == older_.key()) older_.next();
        const bool is_erased = change.state == KeyChange::State::kErased ||
                               (!is_newer && newer_.set().hidden_until(changed));
        const bool is_dirty_page = change.state == KeyChange::State::kDirtyPage;
        if (!is_erased && !TRY(visit(changed, change.bytes(), is_dirty_page))) return {};
      } else if (skip_erased_range()) {
        continue;
      } else if (index_ == leaf_size_) {
        const Leaf leaf = TRY(leaf_for(in_tree_));
        enter(leaf);
        if (leaf.damage && damage == nullptr) return *leaf.damage;
        if (leaf.damage) *damage = *leaf.damage;
      } else if (changed == in_tree_) {
        move_in_leaf(index_ + 1);
      } else if (!TRY(scan_leaf(std::min(changed, end_), visit))) {
        return {};
      }
    }
  }

 private:
  // The common case: a run of records that no change touches.
  template <class Visitor>
  Result<bool> scan_leaf(Key end, Visitor& visit) {
    end = std::min({end, newer_.set().next_hidden(in_tree_), older_.set().next_hidden(in_tree_)});
    const Node& node = *node_;
    size_t index = index_;
    bool go_on = true;
    for (; go_on && index < leaf_size_; ++index) {
      const Key key = node.key(index);
      if (!(key < end)) break;
      go_on = TRY(visit(key, node.value(index), false));
    }
    move_in_leaf(index);
    return go_on;
  }

  bool skip_erased_range() {
    std::optional<Key> end = newer_.set().hidden_until(in_tree_);
    if (!end) end = older_.set().hidden_until(in_tree_);
    if (!end) return false;
    index_ = leaf_size_;
    in_tree_ = *end;
    return true;
  }

  void enter(const Leaf& leaf) {
    node_ = leaf.node;
    leaf_end_ = leaf.range.end;
    leaf_size_ = node_ ? node_->size() : 0;
    // A leaf that salvage found may have stale records beyond its range.
    if (node_ && !(node_->last_key() < leaf_end_)) leaf_size_ = node_->lower_bound(leaf_end_);
    move_in_leaf(node_ ? node_->lower_bound(in_tree_) : 0);
  }

  void move_in_leaf(size_t index) {
    index_ = index;
    in_tree_ = index < leaf_size_ ? node_->key(index) : leaf_end_;
  }

  ChangeSet::Cursor newer_;
  ChangeSet::Cursor older_;
  Key in_tree_;  // The tree's next key. Once the leaf is used up, only a lower bound.
  Key end_;
  NodeRef node_;
  Key leaf_end_;
  size_t leaf_size_ = 0;
  size_t index_ = 0;
};

}  // namespace bigdir
