#include "engine/btree/merge.h"

#include <algorithm>
#include <array>
#include <utility>

namespace bigdir {
namespace {

// Feeds the new tree's items, from left to right, to a builder for each level.
class TreeMerge {
 public:
  TreeMerge(const ChangeSet& changes, std::span<const Key> touched, size_t node_bytes,
            MergeHost& host)
      : changes_(changes),
        cursor_(changes, Key{}),
        touched_(touched),
        node_bytes_(node_bytes),
        pointer_keys_(host.pointer_keys()),
        host_(host) {}

  Result<Pointer> run(const Pointer& root) {
    if (!affects({})) return root;
    if (const Result<NodeRef> top = root.null() ? NodeRef() : host_.read(root); !top.ok()) {
      TRY(check_containable(top.error()));
      TRY(add_around_loss(Key{}, {root, LossMark::kUnknownLevel, kEndKey}));
    } else if (*top != nullptr) {
      TRY(rewrite({root, *top, {}}));
    }
    TRY(add_changes_below(kEndKey));
    return finish();
  }

 private:
  size_t min_node_bytes() const { return node_bytes_ / 4; }

  bool changes_any(KeyRange range) const {
    return cursor_.key() < range.end || changes_.hides_any(range);
  }

  bool affects(KeyRange range) const {
    const auto touch = std::lower_bound(touched_.begin(), touched_.end(), range.begin);
    return changes_any(range) || (touch != touched_.end() && *touch < range.end);
  }

  // Whether a leaf is wholly erased and has no pointers to release. Dropping it unread saves
  // reading old runs of a name index, and gets rid of a damaged one.
  bool can_drop_unread(KeyRange range) const {
    const std::optional<Key> hidden_end = changes_.hidden_until(range.begin);
    return hidden_end && !(*hidden_end < range.end) && range.end < pointer_keys_.begin;
  }

  Status rewrite(const Subtree& subtree) {
    TRY(host_.drop_node(subtree.pointer));
    const Node& node = *subtree.node;
    if (node.level() == 0) return rewrite_leaf(subtree);
    for (size_t i = 0; i < node.size(); ++i) {
      if (!affects(subtree.child_range(i)) && TRY(finish_levels_below(node.level()))) {
        TRY(add(node.level(), node.key(i), node.value(i)));
      } else {
        TRY(rewrite_child(subtree, i));
      }
    }
    return {};
  }

  Status rewrite_child(const Subtree& parent, size_t index) {
    const Node& node = *parent.node;
    const KeyRange range = parent.child_range(index);
    if (node.level() == 1 && can_drop_unread(range) && parse_pointer(node.value(index)).ok()) {
      TRY(host_.drop_node(*parse_pointer(node.value(index))));
      return add_changes_below(range.end);
    }
    const Result<Subtree> child =
        parent.child(index, [this](const Pointer& pointer) { return host_.read(pointer); });
    if (child.ok()) return rewrite(*child);

    TRY(check_containable(child.error()));
    if (!changes_any(range)) {
      TRY(finish_levels_below(node.level(), /*however_small=*/true));
      return add(node.level(), node.key(index), node.value(index));
    }
    TRY(add_around_loss(node.key(index), parent.loss_at(index)));
    return add_changes_below(range.end);
  }

  Status check_containable(const Error& error) const {
    return error.is(Error::kDamage) && host_.old_keys({}) ? Status() : error;
  }

  // Adds the changes up to the end of the loss, and a LossMark for each range between them.
  Status add_around_loss(Key at, const LossMark& loss) {
    for (;;) {
      const KeyRange possible = *host_.old_keys(at);
      at = std::min(possible.begin, loss.end);
      TRY(add_changes_below(at));
      if (at == loss.end) return {};
      if (const std::optional<Key> end = changes_.hidden_until(at)) {
        at = *end;
      } else if (cursor_.key() == at) {
        at = at.successor();
      } else {
        LossMark piece = loss;
        piece.end = std::min({loss.end, possible.end, cursor_.key(), changes_.next_hidden(at)});
        TRY(finish_levels_below(1, /*however_small=*/true));
        TRY(add(1, std::exchange(at, piece.end), piece.encode()));
      }
    }
  }

  Status rewrite_leaf(const Subtree& leaf) {
    const Node& node = *leaf.node;
    const bool has_holes = changes_.hides_any(leaf.range);
    for (size_t i = 0; i < node.size(); ++i) {
      const Key key = node.key(i);
      TRY(add_changes_below(key));
      if (cursor_.key() != key && !(has_holes && changes_.hidden_until(key))) {
        TRY(add(0, key, node.value(i)));
      } else if (pointer_keys_.contains(key)) {
        TRY(host_.drop_pointer(TRY(parse_pointer(node.value(i)))));
      }
    }
    return add_changes_below(leaf.range.end);
  }

  Status add_changes_below(Key end) {
    for (; cursor_.key() < end; cursor_.next()) {
      const KeyChange& change = cursor_.change();
      if (change.state == KeyChange::State::kErased) continue;
      CHECK(change.state == KeyChange::State::kValue);
      if (pointer_keys_.contains(cursor_.key()))
        TRY(host_.add_pointer(TRY(parse_pointer(change.bytes()))));
      TRY(add(0, cursor_.key(), change.bytes()));
    }
    return {};
  }

  // A node is cut off only once enough is left over to start the next.
  Status add(size_t level, Key key, std::string_view value) {
    if (level >= levels_.size()) return damaged("tree: it is too deep");
    NodeBuilder& builder = levels_[level];
    builder.add(key, value);
    while (builder.size() > 1 && builder.bytes() > node_bytes_ + min_node_bytes()) {
      TRY(write_node(level, node_bytes_));
    }
    return {};
  }

  Status write_node(size_t level, size_t limit) {
    const Key first = levels_[level].first_key();
    const Pointer pointer = TRY(host_.write(first, levels_[level].take(level, limit)));
    return add(level + 1, first, encoded(pointer).view());
  }

  // False if some level has too little for a node, and needs its neighbour's items.
  Result<bool> finish_levels_below(size_t top, bool however_small = false) {
    for (size_t level = 0; level < top; ++level) {
      if (levels_[level].size() == 0) continue;
      if (levels_[level].bytes() < min_node_bytes() && !however_small) return false;
      TRY(write_node(level, levels_[level].bytes()));
    }
    return true;
  }

  Result<Pointer> finish() {
    for (size_t level = 0; level < levels_.size(); ++level) {
      const NodeBuilder& builder = levels_[level];
      if (builder.size() == 0) continue;
      const bool is_top = std::all_of(levels_.begin() + level + 1, levels_.end(),
                                      [](const NodeBuilder& above) { return above.size() == 0; });
      if (is_top && level > 0 && builder.size() == 1 && !LossMark::decode(builder.first_value())) {
        return parse_pointer(builder.first_value());
      }
      TRY(write_node(level, builder.bytes()));
    }
    return Pointer{};
  }

  const ChangeSet& changes_;
  ChangeSet::Cursor cursor_;
  const std::span<const Key> touched_;
  const size_t node_bytes_;
  const KeyRange pointer_keys_;
  MergeHost& host_;
  std::array<NodeBuilder, kMaxTreeLevel + 1> levels_;
};

}  // namespace

Result<Pointer> merge_tree(const Pointer& root, const ChangeSet& changes,
                           std::span<const Key> touched, size_t node_bytes, MergeHost& host) {
  return TreeMerge(changes, touched, node_bytes, host).run(root);
}

}  // namespace bigdir
