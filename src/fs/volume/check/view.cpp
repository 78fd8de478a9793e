#include "fs/volume/check/view.h"

#include <fmt/core.h>

#include <algorithm>

namespace bigdir::check {

void View::Cursor::next() {
  key_ = kEndKey;
  const auto leaves = [this](Key key) -> Result<Leaf> { return view_->leaf_for(key); };
  const auto stop_at = [this](Key key, std::string_view value, bool /*is_dirty*/) -> Result<bool> {
    key_ = key;
    value_ = value;
    return false;
  };
  Status skipped_damage;
  merged_.scan(leaves, stop_at, &skipped_damage).take();
}

const Leaf& View::leaf_for(Key key) {
  std::optional<Leaf>& recent = recent_[key.kind() % recent_.size()];
  if (!recent || !recent->range.contains(key)) recent = descend(key);
  return *recent;
}

Leaf View::descend(Key key) {
  const Result<Leaf> leaf =
      find_leaf(checkpoint_.tree, key, [&](const Pointer& pointer) -> Result<NodeRef> {
        const NodeRef node = TRY(context_.node(pointer));
        context_.cache.insert(pointer, node);
        return node;
      });
  if (!leaf.ok()) return {.damage = leaf.error()};
  // An older version of a leaf that is itself damaged would give wrong answers.
  const bool may_search = search_ != nullptr && leaf->damage && leaf->damaged_level > 0;
  return may_search ? found_leaf(key, *leaf) : *leaf;
}

Leaf View::found_leaf(Key key, Leaf lost) {
  if (!found_leaves_) {
    Result<Search::Leaves> found = search_->find_leaves();
    found_leaves_ = found.ok() ? found.take() : Search::Leaves();
  }
  const auto next = found_leaves_->upper_bound(key);
  if (next != found_leaves_->end()) lost.range.end = std::min(lost.range.end, next->first);
  if (next == found_leaves_->begin()) return lost;

  const auto& [first, found] = *std::prev(next);
  const Key after = found.last.successor();
  if (!(key < after)) {
    lost.range.begin = std::max(lost.range.begin, after);
    return lost;
  }
  lost.range = {std::max(lost.range.begin, first), std::min(lost.range.end, after)};
  Result<NodeRef> node = read_node(backend(), found.pointer, BlockKind::kNode);
  return node.ok() ? Leaf{node.take(), lost.range} : lost;
}

Result<std::optional<std::string_view>> View::get(Key key) {
  if (const KeyChange* change = changes_.find(key)) {
    if (change->state == KeyChange::State::kErased) return std::nullopt;
    return change->bytes();
  }
  if (changes_.hidden_until(key)) return std::nullopt;
  const Leaf& leaf = leaf_for(key);
  if (leaf.damage) return *leaf.damage;
  if (leaf.node == nullptr) return std::nullopt;
  const size_t index = leaf.node->lower_bound(key);
  if (index == leaf.node->size() || leaf.node->key(index) != key) return std::nullopt;
  return leaf.node->value(index);
}

Result<Inode> View::inode(Ino ino) {
  const std::optional<std::string_view> value = TRY(get(inode_key(ino)));
  if (!value) return Error(Error::kNoInode, fmt::format("inode {} does not exist", raw(ino)));
  return decode_inode(ino, *value);
}

Result<std::string> View::property(Ino ino, Property which) {
  std::string whole;
  const KeyRange range = property_range(ino, which);
  for (Key key = range.begin; key < range.end && whole.size() <= kMaxPropertyBytes; ++key.offset) {
    const std::string_view piece = TRY(get(key)).value_or("");
    whole.append(piece);
    if (piece.size() != kPropertyPieceBytes) break;
  }
  return whole;
}

View::Cursor View::all_of(RecordKind kind) {
  return {*this, {Key::of(raw(kind), 0, 0), Key::of(raw(kind) + 1, 0, 0)}};
}

void View::for_each_owner(RecordKind kind, absl::FunctionRef<void(Ino)> visit) {
  const Key end = Key::of(raw(kind) + 1, 0, 0);
  for (Cursor at = all_of(kind); at.valid(); at = Cursor(*this, {{at.key().id + 1, 0}, end})) {
    visit(Ino{at.key().object()});
  }
}

}  // namespace bigdir::check
