// Seeing the two memtables and the tree as one ordered map.

#include <algorithm>

#include "base/lifetime.h"
#include "engine/access.h"

namespace bigdir {

namespace {

// Files that are newer than a damaged node have lost nothing with it.
void narrow_damage(Leaf& leaf, Key key, uint64_t object_limit) {
  const KeyRange possible = possible_keys(key, object_limit);
  const bool is_lost = possible.contains(key);
  leaf.range = {key, std::min(leaf.range.end, is_lost ? possible.end : possible.begin)};
  if (!is_lost) leaf.damage.reset();
}

}  // namespace

Result<const Leaf*> Access::leaf_for(Key key) {
  Leaf& recent = state_.recent_leaves[key.kind() % state_.recent_leaves.size()];
  if (recent.node == nullptr || !recent.range.contains(key)) {
    recent = TRY(find_leaf(state_.checkpoint.tree, key,
                           [this](const Pointer& pointer) { return node(pointer); }));
    if (recent.damage) narrow_damage(recent, key, state_.checkpoint.object_limit);
  }
  return &recent;
}

Result<std::optional<Access::Found>> Access::find(Key key) {
  for (const Memtable* layer : {state_.active.get(), state_.frozen.get()}) {
    if (layer == nullptr) break;
    if (const KeyChange* change = layer->changes().find(key)) {
      if (change->state == KeyChange::State::kErased) return std::nullopt;
      return Found{change->bytes(), change->state == KeyChange::State::kDirtyPage};
    }
    if (layer->changes().hidden_until(key)) return std::nullopt;
  }
  const Leaf& stretch = *TRY(leaf_for(key));
  const Node* leaf = stretch.node.get();
  if (leaf == nullptr && stretch.damage) return *stretch.damage;
  if (leaf == nullptr) return std::nullopt;
  const size_t index = leaf->lower_bound(key);
  if (index == leaf->size() || leaf->key(index) != key) return std::nullopt;
  return Found{leaf->value(index), false};
}

Result<std::optional<std::string_view>> Access::get(Key key) {
  const std::optional<Found> found = TRY(find(key));
  if (!found) return std::nullopt;
  return found->bytes;
}

std::optional<Key> Access::hidden_until(Key key) const {
  std::optional<Key> end = state_.active->changes().hidden_until(key);
  if (!end && state_.frozen) end = state_.frozen->changes().hidden_until(key);
  return end;
}

Status Access::scan(KeyRange range, Visitor visit, Status* damage) {
  return scan_layers(
      range, [&](Key key, const Found& found) { return visit(key, found.bytes); }, damage);
}

Status Access::scan_layers(KeyRange range, FoundVisitor visit, Status* damage) {
  static NoDestructor<ChangeSet> no_changes;
  const ChangeSet& active = state_.active->changes();
  ChangeSet::Cursor newer(active, range.begin);
  ChangeSet::Cursor older(state_.frozen ? state_.frozen->changes() : *no_changes, range.begin);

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
        leaf = *TRY(leaf_for(key));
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

}  // namespace bigdir
