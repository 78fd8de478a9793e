#pragma once

#include <algorithm>

#include "engine/btree/change_set.h"
#include "engine/btree/tree.h"

namespace bigdir {

// Iterates over a tree and the one or two change sets above it as one ordered map. The newest
// layer wins, and tombstones are skipped. Any change to the sets invalidates it.
class MergeCursor {
 public:
  // `older` may be empty. Call `next` to reach the first record.
  MergeCursor(const ChangeSet& newer, const ChangeSet& older, KeyRange range)
      : newer_set_(&newer),
        older_set_(&older),
        newer_(newer, range.begin),
        older_(older, range.begin),
        in_tree_(range.begin),
        end_(range.end) {}

  // `leaf_for(key)` gives a Result<const Leaf*>, and is called no sooner than the leaf is needed.
  // A damaged leaf is an error, after which the next call resumes behind the lost range.
  template <class LeafSource>
  Status next(LeafSource leaf_for) {
    for (;;) {
      key_ = std::min({newer_.key(), older_.key(), in_tree_});
      if (!valid()) return {};
      const bool is_newer = key_ == newer_.key();
      const bool is_older = key_ == older_.key();
      if (key_ == in_tree_) {
        if (skip_erased_range()) continue;
        if (index_ == leaf_size_) {
          enter(*TRY(leaf_for(key_)));
          if (!leaf_.damage) continue;
          if (!is_newer && !is_older) return *leaf_.damage;
          in_tree_ = key_.successor();  // The change replaces whatever was lost at this key.
        } else {
          value_ = leaf_.node->value(index_);
          state_ = KeyChange::State::kValue;
          move_in_leaf(index_ + 1);
        }
      }
      if (is_older) take(older_);
      if (is_newer) take(newer_);
      const bool is_erased = is_older && !is_newer && newer_set_->hidden_until(key_);
      if (!is_erased && state_ != KeyChange::State::kErased) return {};
    }
  }

  bool valid() const { return key_ < end_; }
  Key key() const { return key_; }
  std::string_view value() const { return value_; }
  bool is_dirty_page() const { return state_ == KeyChange::State::kDirtyPage; }

 private:
  bool skip_erased_range() {
    std::optional<Key> end = newer_set_->hidden_until(key_);
    if (!end) end = older_set_->hidden_until(key_);
    if (!end) return false;
    index_ = leaf_size_;
    in_tree_ = *end;
    return true;
  }

  void enter(const Leaf& leaf) {
    leaf_ = leaf;
    const Node* node = leaf.node.get();
    leaf_size_ = node != nullptr ? node->size() : 0;
    // A leaf that salvage found may have stale records beyond its range.
    if (node != nullptr && !(node->last_key() < leaf.range.end)) {
      leaf_size_ = node->lower_bound(leaf.range.end);
    }
    move_in_leaf(node != nullptr ? node->lower_bound(key_) : 0);
  }

  void move_in_leaf(size_t index) {
    index_ = index;
    in_tree_ = index < leaf_size_ ? leaf_.node->key(index) : leaf_.range.end;
  }

  void take(ChangeSet::Cursor& layer) {
    value_ = layer.change().bytes();
    state_ = layer.change().state;
    layer.next();
  }

  const ChangeSet* newer_set_;
  const ChangeSet* older_set_;
  ChangeSet::Cursor newer_;
  ChangeSet::Cursor older_;
  Leaf leaf_;
  size_t leaf_size_ = 0;
  size_t index_ = 0;
  Key in_tree_;  // The tree's next key. Once the leaf is used up, only a lower bound.
  Key end_;
  Key key_;
  std::string_view value_;
  KeyChange::State state_{};
};

}  // namespace bigdir
