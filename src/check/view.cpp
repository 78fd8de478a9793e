#include "check/view.h"

#include <fmt/core.h>

#include "check/remnants.h"

namespace bigdir::check {
namespace {

Key key_after(Key key) {
  return key.offset == UINT64_MAX ? Key{key.id + 1, 0} : key.at(key.offset + 1);
}

}  // namespace

View::Cursor::Cursor(View& view, KeyRange range)
    : view_(&view), end_(range.end), change_(view.changes_, range.begin) {
  seek_in_tree(range.begin);
  settle();
}

void View::Cursor::seek_in_tree(Key key) {
  for (in_tree_ = kEndKey; key < end_; key = leaf_.range.end) {
    leaf_ = view_->leaf_for(key);
    if (leaf_.node == nullptr) continue;
    index_ = leaf_.node->lower_bound(key);
    if (index_ == leaf_.node->size()) continue;
    in_tree_ = leaf_.node->key(index_);
    return;
  }
}

void View::Cursor::next() {
  const bool was_in_tree = key_ == in_tree_;
  if (key_ == change_.key()) change_.next();
  if (was_in_tree && ++index_ < leaf_.node->size()) {
    in_tree_ = leaf_.node->key(index_);
  } else if (was_in_tree) {
    seek_in_tree(leaf_.range.end);
  }
  settle();
}

void View::Cursor::settle() {
  while (key_ = std::min(change_.key(), in_tree_), valid()) {
    if (key_ == change_.key()) {
      value_ = change_.change().bytes();
      if (change_.change().state != Change::State::kErased) return;
      change_.next();
      if (key_ == in_tree_) seek_in_tree(key_after(key_));
    } else if (const std::optional<Key> end = view_->changes_.hidden_until(key_)) {
      seek_in_tree(*end);
    } else {
      value_ = leaf_.node->value(index_);
      return;
    }
  }
}

const View::Leaf& View::leaf_for(Key key) {
  Leaf& recent = recent_[key.kind() % recent_.size()];
  if (!recent.range.contains(key)) recent = descend(key);
  return recent;
}

View::Leaf View::descend(Key key) {
  if (checkpoint_.tree.null()) return {.range = {}};
  const auto source = [&](const Pointer& pointer) -> Result<NodeRef> {
    const NodeRef node = TRY(core_.node(pointer));
    core_.cache.insert(pointer, node);
    return node;
  };
  Subtree at{checkpoint_.tree, nullptr, {}};
  Result<NodeRef> node = source(at.pointer);
  for (uint8_t parent_level = kMaxTreeLevel + 1;;) {
    at.node = node.ok() ? node.take() : remnants_of(at, parent_level);
    if (at.node == nullptr) return {.range = at.range, .error = node.error()};
    parent_level = at.node->level();
    if (parent_level == 0) return {at.node, at.range};

    const size_t index = std::max<size_t>(at.node->lower_bound(key_after(key)), 1) - 1;
    const Result<Subtree> child = at.child(index, source);
    node = child.ok() ? Result<NodeRef>(child->node) : child.error();
    Decoder value(at.node->value(index));
    at = {decode_pointer(value), nullptr, at.child_range(index)};
  }
}

NodeRef View::remnants_of(const Subtree& lost, uint8_t parent_level) {
  constexpr size_t kMaxRemnants = 4096;
  if (!remnants_) return nullptr;
  if (remnants_->size() == kMaxRemnants) remnants_->clear();
  const auto [place, is_new] = remnants_->try_emplace({lost.range.begin, parent_level});
  if (is_new) place->second = piece_together(backend(), lost.pointer, lost.range, parent_level);
  return place->second;
}

Result<std::optional<std::string_view>> View::get(Key key) {
  if (const Change* change = changes_.find(key)) {
    if (change->state == Change::State::kErased) return std::nullopt;
    return change->bytes();
  }
  if (changes_.hidden_until(key)) return std::nullopt;
  const Leaf& leaf = leaf_for(key);
  if (leaf.error) return Error(EIO, leaf.error->message());
  if (leaf.node == nullptr) return std::nullopt;
  const size_t index = leaf.node->lower_bound(key);
  if (index == leaf.node->size() || leaf.node->key(index) != key) return std::nullopt;
  return leaf.node->value(index);
}

Result<Inode> View::inode(Ino ino) {
  const std::optional<std::string_view> value = TRY(get(inode_key(ino)));
  if (!value) return Error(ESTALE, fmt::format("inode {} does not exist", raw(ino)));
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

Survey::Survey(Backend& backend)
    : core_(backend, {.read_only = true, .tolerate_damage = true, .threads = false},
            Environment::system()) {}

Result<std::unique_ptr<Survey>> Survey::open(Backend& backend) {
  std::unique_ptr<Survey> survey(new Survey(backend));
  survey->recovered_ = TRY(recover(survey->core_));
  return survey;
}

View Survey::present() {
  const Lock lock(core_.mutex);
  return {core_, "", core_.state.checkpoint, core_.state.counters, core_.state.active->changes()};
}

View Survey::of(const Snapshot& snapshot) {
  return {core_, snapshot.name, snapshot.checkpoint, snapshot.counters, no_changes_};
}

}  // namespace bigdir::check
