// Seeing the two memtables and the tree as one ordered map.

#include <algorithm>

#include "engine/btree/merge_cursor.h"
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
constinit thread_local std::array<LeafHint, kPageKind + 1> leaf_hints;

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
    if (const Node* cached = cache().peek(hint.leaf)) return Leaf{borrowed(cached), hint.range};
  }
  continues_scan_ = key == hint.range.end;
  Result<Leaf> leaf = find_leaf(
      checkpoint.tree, key,
      [this](const Pointer& pointer) -> Result<NodeRef> { return borrowed(TRY(node(pointer))); });
  if (!leaf.ok()) return leaf;
  if (leaf->damage) narrow_damage(*leaf, key, checkpoint.object_limit);
  if (leaf->node) hint = {context_.id, checkpoint.tree, leaf->range, leaf->pointer};
  return leaf;
}

Result<std::optional<std::string_view>> ReadTransaction::get(Key key, bool* is_dirty_page) {
  for (const Memtable* layer : {state_.active.get(), state_.frozen.get()}) {
    if (layer == nullptr || layer->changes().empty()) continue;
    if (const KeyChange* change = layer->changes().find(key)) {
      if (change->state == KeyChange::State::kErased) return std::nullopt;
      if (is_dirty_page != nullptr) *is_dirty_page = change->state == KeyChange::State::kDirtyPage;
      return change->bytes();
    }
    if (layer->changes().hidden_until(key)) return std::nullopt;
  }
  if (last_found_.node == nullptr || !last_found_.range.contains(key)) {
    const Result<Leaf> stretch = leaf_for(key);
    if (!stretch.ok()) return stretch.error();
    if (stretch->node == nullptr && stretch->damage) return *stretch->damage;
    if (stretch->node == nullptr) return std::nullopt;
    last_found_ = {stretch->node.get(), stretch->range};
  }
  const Node* leaf = last_found_.node;
  const size_t index = leaf->lower_bound(key);
  if (index == leaf->size() || leaf->key(index) != key) return std::nullopt;
  return leaf->value(index);
}

Result<std::optional<ReadTransaction::Found>> ReadTransaction::find(Key key) {
  bool is_dirty_page = false;
  const std::optional<std::string_view> bytes = TRY(get(key, &is_dirty_page));
  if (!bytes) return std::nullopt;
  return Found{*bytes, is_dirty_page};
}

template <class Visit>
Status ReadTransaction::scan_layers(KeyRange range, Visit visit, Status* damage) {
  const ChangeSet& frozen = state_.frozen ? state_.frozen->changes() : ChangeSet::none();
  MergeCursor cursor(state_.active->changes(), frozen, range);
  return cursor.scan([this](Key key) { return leaf_for(key); }, visit, damage);
}

Status ReadTransaction::scan(KeyRange range, Visitor visit, Status* damage) {
  return scan_layers(
      range, [&](Key key, std::string_view value, bool) { return visit(key, value); }, damage);
}

Status ReadTransaction::read(Key first, size_t skip, std::span<char> into, Holes holes) {
  const size_t page_bytes = max_bytes(first);
  size_t filled = 0;
  const auto fill_hole_to = [&](size_t end) {
    if (holes == Holes::kZero) copy_page({}, 0, into.subspan(filled, end - filled));
  };
  const Key end = first.at(first.offset + divide_up(skip + into.size(), page_bytes));
  const auto read_page = [&](Key key, std::string_view value, bool is_dirty) -> Result<bool> {
    const size_t page_skip = key == first ? skip : 0;
    const size_t start = (key.offset - first.offset) * page_bytes + page_skip - skip;
    const std::span<char> part =
        into.subspan(start, std::min(page_bytes - page_skip, into.size() - start));
    fill_hole_to(start);
    filled = start + part.size();
    const auto copy = [&](std::string_view bytes) { copy_page(bytes, page_skip, part); };
    if (is_dirty) {
      copy(value);
    } else if (const Pointer pointer = TRY(parse_pointer(value));
               !context_.page_cache.find(key, pointer, copy)) {
      page_reads_.push_back({pointer, page_skip, part});
    }
    return true;
  };
  TRY(scan_layers({first, end}, read_page, nullptr));
  fill_hole_to(into.size());
  return {};
}

}  // namespace bigdir::kv
