#include "tree/tree.h"

namespace bigdir {
namespace {

size_t child_index(const Node& node, Key key) {
  const size_t index = node.lower_bound(key);
  if (index < node.size() && node.key(index) == key) return index;
  return index == 0 ? 0 : index - 1;
}

Status visit_subtree(const Subtree& subtree, NodeSource source,
                     absl::FunctionRef<Status(const Subtree&)> visit) {
  TRY(visit(subtree));
  if (subtree.node->level() == 0) return {};
  for (size_t i = 0; i < subtree.node->size(); ++i) {
    TRY(visit_subtree(TRY(subtree.child(i, source)), source, visit));
  }
  return {};
}

}  // namespace

Result<NodeRef> read_node(Backend& backend, const Pointer& pointer, BlockKind kind) {
  std::string buffer;
  return Node::parse(TRY(read_block(backend, pointer, kind, buffer)).payload);
}

KeyRange Subtree::child_range(size_t index) const {
  return {index == 0 ? range.begin : node->key(index),
          index + 1 == node->size() ? range.end : node->key(index + 1)};
}

Result<Subtree> Subtree::child(size_t index, NodeSource source) const {
  const Pointer below = TRY(parse_pointer(node->value(index)));
  Subtree child{below, TRY(source(below)), child_range(index)};
  const Node& found = *child.node;
  if (found.level() + 1 != node->level() || found.first_key() != node->key(index) ||
      !(found.last_key() < child.range.end)) {
    return damaged("tree: a node does not fit its parent");
  }
  return child;
}

Result<Subtree> find_leaf(const Pointer& root, Key key, NodeSource source) {
  if (root.null()) return Subtree{};
  Subtree at{root, TRY(source(root)), {}};
  while (at.node->level() > 0) at = TRY(at.child(child_index(*at.node, key), source));
  return at;
}

Result<bool> leads_through(const Pointer& root, Key key, SegmentId segment, uint64_t offset,
                           NodeSource source) {
  const auto is_it = [&](const Pointer& pointer) {
    return pointer.segment == segment && pointer.offset == offset;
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
                     absl::FunctionRef<Status(const Subtree&)> visit) {
  if (root.null()) return {};
  return visit_subtree({root, TRY(source(root)), {}}, source, visit);
}

}  // namespace bigdir
