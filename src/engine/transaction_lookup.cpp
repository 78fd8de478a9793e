// Seeing the two memtables and the tree as one ordered map.

#include <algorithm>

#include "engine/transaction.h"

namespace bigdir::kv {
namespace {

// The leaf that this thread last used for each kind of record, since the next use is often nearby.
struct LeafHint {
  uint64_t engine = 0;
  Pointer tree;
  KeyRange range;
  Pointer leaf;
};
constinit thread_local std::array<LeafHint, 8> leaf_hints;

// A reference that owns nothing, so that copying it writes no shared memory.
NodeRef borrowed(const Node* node) { return {NodeRef(), node}; }

// Files that are newer than a damaged node have lost nothing with it.
void narrow_damage(Leaf& leaf, Key key, uint64_t object_limit) {
  const KeyRange possible = possible_keys(key, object_limit);
  const bool is_lost = possible.contains(key);
  leaf.range = {key, std::min(leaf.range.end, is_lost ? possible.end : possible.begin)};
  if (!is_lost) leaf.damage.reset();
}

}  // namespace

Result<Leaf> ReadTransaction::leaf_for(Key key) {
  const Checkpoint& checkpoint = state_.checkpoint;
  LeafHint& hint = leaf_hints[key.kind() % leaf_hints.size()];
  if (hint.range.contains(key) && hint.engine == context_.id && hint.tree == checkpoint.tree) {
    // A scan passes a leaf many times over, which must not count as reuse.
    if (const Node* cached = cache_->peek(hint.leaf)) return Leaf{borrowed(cached), hint.range};
  }
  Result<Leaf> leaf = find_leaf(
      checkpoint.tree, key,
      [this](const Pointer& pointer) -> Result<NodeRef> { return borrowed(TRY(node(pointer))); });
  if (!leaf.ok()) return leaf;
  if (leaf->damage) narrow_damage(*leaf, key, checkpoint.object_limit);
  if (leaf->node) hint = {context_.id, checkpoint.tree, leaf->range, leaf->pointer};
  return leaf;
}

Result<std::optional<ReadTransaction::Found>> ReadTransaction::find(Key key) {
  for (const Memtable* layer : {state_.active.get(), state_.frozen.get()}) {
    if (layer == nullptr) break;
    if (const KeyChange* change = layer->changes().find(key)) {
      if (change->state == KeyChange::State::kErased) return std::nullopt;
      return Found{change->bytes(), change->state == KeyChange::State::kDirtyPage};
    }
    if (layer->changes().hidden_until(key)) return std::nullopt;
  }
  const Leaf stretch = TRY(leaf_for(key));
  const Node* leaf = stretch.node.get();
  if (leaf == nullptr && stretch.damage) return *stretch.damage;
  if (leaf == nullptr) return std::nullopt;
  const size_t index = leaf->lower_bound(key);
  if (index == leaf->size() || leaf->key(index) != key) return std::nullopt;
  return Found{leaf->value(index), false};
}

Result<std::optional<std::string_view>> ReadTransaction::get(Key key) {
  const std::optional<Found> found = TRY(find(key));
  if (!found) return std::nullopt;
  return found->bytes;
}

std::optional<Key> ReadTransaction::hidden_until(Key key) const {
  std::optional<Key> end = state_.active->changes().hidden_until(key);
  if (!end && state_.frozen) end = state_.frozen->changes().hidden_until(key);
  return end;
}

Status ReadTransaction::scan(KeyRange range, Visitor visit, Status* damage) {
  return scan_layers(
      range, [&](Key key, const Found& found) { return visit(key, found.bytes); }, damage);
}

Status ReadTransaction::scan_layers(KeyRange range, FoundVisitor visit, Status* damage) {
  const ChangeSet& active = state_.active->changes();
  ChangeSet::Cursor newer(active, range.begin);
  ChangeSet::Cursor older(state_.frozen ? state_.frozen->changes() : ChangeSet::none(),
                          range.begin);

  // Without a leaf, `in_tree` is only a bound: a leaf is read no sooner than it is needed.
  Key in_tree = range.begin;
  Leaf leaf;
  size_t index = 0;
  const auto move_in_leaf = [&](size_t to) {
    index = to;
    if (leaf.node && index == leaf.node->size()) leaf.node = nullptr;
    in_tree = leaf.node ? leaf.node->key(index) : leaf.range.end;
  };

  for (;;) {
    const Key key = std::min({newer.key(), older.key(), in_tree});
    if (!(key < range.end)) return {};
    if (key == in_tree) {
      if (const std::optional<Key> end = hidden_until(key)) {
        leaf.node = nullptr;
        in_tree = *end;
        continue;
      }
      if (leaf.node == nullptr) {
        leaf = TRY(leaf_for(key));
        move_in_leaf(leaf.node ? leaf.node->lower_bound(key) : 0);
        if (!leaf.damage) continue;
        if (key == newer.key() || key == older.key()) {
          in_tree = key.successor();  // What has changed since is known.
        } else if (damage != nullptr) {
          *damage = *leaf.damage;
        } else {
          return *leaf.damage;
        }
        continue;
      }
    }

    std::optional<Found> found;
    if (key != newer.key() && key != older.key()) {
      found = Found{leaf.node->value(index), false};
    } else if (key == newer.key() || !active.hidden_until(key)) {
      const KeyChange& change = key == newer.key() ? newer.change() : older.change();
      if (change.state != KeyChange::State::kErased) {
        found = Found{change.bytes(), change.state == KeyChange::State::kDirtyPage};
      }
    }
    if (found && !TRY(visit(key, *found))) return {};

    if (key == newer.key()) newer.next();
    if (key == older.key()) older.next();
    if (key == in_tree) move_in_leaf(index + 1);
  }
}

}  // namespace bigdir::kv
