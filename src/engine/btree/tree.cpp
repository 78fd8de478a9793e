#include "engine/btree/tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/lifetime.h"

namespace bigdir {
namespace {

struct NodeBuffer {
  std::string bytes;
};

size_t child_index(const Node& node, Key key) {
  const size_t index = node.lower_bound(key);
  if (index < node.size() && node.key(index) == key) return index;
  return index == 0 ? 0 : index - 1;
}

Status visit_subtree(const Result<Subtree>& subtree, NodeSource source,
                     absl::FunctionRef<Result<bool>(const Subtree&)> visit) {
  if (!subtree.ok()) return subtree.error();
  if (!TRY(visit(*subtree)) || subtree->node->level() == 0) return {};
  Status first_damage;
  for (size_t i = 0; i < subtree->node->size(); ++i) {
    Status status = visit_subtree(subtree->child(i, source), source, visit);
    if (!status.ok() && !status.is(Error::kDamage)) return status;
    if (first_damage.ok()) first_damage = status;
  }
  return first_damage;
}

Leaf around_damage(const Subtree& parent, size_t index, Key key, const Error& damage) {
  const KeyRange all = parent.child_range(index);
  const LossMark loss = parent.loss_at(index);
  const KeyRange lost{parent.node->key(index), loss.end};
  if (key < lost.begin) return {.range = {all.begin, lost.begin}};
  if (!(key < lost.end)) return {.range = {lost.end, all.end}};
  return {.range = lost, .damage = damage, .damaged_level = loss.level};
}

}  // namespace

std::optional<LossMark> LossMark::decode(std::string_view value) {
  Decoder in(value);
  const LossMark mark{decode_pointer(in), in.byte(), {in.fixed(8), in.fixed(8)}};
  return in.done() ? std::optional(mark) : std::nullopt;
}

std::string LossMark::encode() const {
  Encoder<kMaxPointerBytes + 1 + sizeof(Key)> out;
  bigdir::encode(out, node);
  out.byte(level);
  out.fixed(end.id, 8);
  out.fixed(end.offset, 8);
  return std::string(out.view());
}

Error LossMark::error() const {
  return damaged(fmt::format("block in segment {} (slot {}) at offset {}: its records were lost",
                             node.segment.serial, node.segment.slot, node.offset));
}

Result<NodeRef> read_node(Backend& backend, const Pointer& pointer, BlockKind kind) {
  ThreadScratch<NodeBuffer> buffer;
  return Node::parse(TRY(read_block(backend, pointer, kind, buffer->bytes)).payload);
}

KeyRange Subtree::child_range(size_t index) const {
  return {index == 0 ? range.begin : node->key(index),
          index + 1 == node->size() ? range.end : node->key(index + 1)};
}

Result<Subtree> Subtree::child(size_t index, NodeSource source) const {
  const Result<Pointer> below = parse_pointer(node->value(index));
  if (!below.ok()) {
    const std::optional<LossMark> mark = LossMark::decode(node->value(index));
    return mark ? mark->error() : below.error();
  }
  Subtree child{*below, TRY(source(*below)), child_range(index)};
  const Node& found = *child.node;
  if (found.level() + 1 != node->level() || found.first_key() != node->key(index) ||
      !(found.last_key() < child.range.end)) {
    return damaged("tree: a node does not fit its parent");
  }
  return child;
}

LossMark Subtree::loss_at(size_t index) const {
  const Key end = child_range(index).end;
  if (std::optional<LossMark> mark = LossMark::decode(node->value(index))) {
    mark->end = std::clamp(mark->end, node->key(index), end);
    return *mark;
  }
  Decoder in(node->value(index));
  return {decode_pointer(in), static_cast<uint8_t>(node->level() - 1), end};
}

Result<Leaf> find_leaf(const Pointer& root, Key key, NodeSource source) {
  if (root.null()) return Leaf{};
  Result<NodeRef> top = source(root);
  if (top.is(Error::kDamage)) {
    return Leaf{.damage = top.error(), .damaged_level = LossMark::kUnknownLevel};
  }
  Subtree at{root, TRY(std::move(top)), {}};
  while (at.node->level() > 0) {
    const size_t index = child_index(*at.node, key);
    Result<Subtree> child = at.child(index, source);
    if (child.is(Error::kDamage)) return around_damage(at, index, key, child.error());
    at = TRY(std::move(child));
  }
  return Leaf{std::move(at.node), at.range, at.pointer};
}

Result<bool> leads_through(const Pointer& root, Key key, SegmentId segment, uint64_t offset,
                           NodeSource source) {
  const auto is_it = [&](const Pointer& pointer) {
    return std::ranges::any_of(Copies(pointer), [&](const Pointer& copy) {
      return copy.segment == segment && copy.offset == offset;
    });
  };
  if (root.null() || is_it(root)) return !root.null();
  Subtree at{root, TRY(source(root)), {}};
  while (at.node->level() > 0) {
    const size_t index = child_index(*at.node, key);
    if (is_it(TRY(parse_pointer(at.node->value(index))))) return true;
    if (at.node->level() == 1) break;
    at = TRY(at.child(index, source));
  }
  return false;
}

Status for_each_node(const Pointer& root, NodeSource source,
                     absl::FunctionRef<Result<bool>(const Subtree&)> visit) {
  if (root.null()) return {};
  return visit_subtree(Subtree{root, TRY(source(root)), {}}, source, visit);
}

}  // namespace bigdir
