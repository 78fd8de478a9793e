#pragma once

#include <absl/functional/function_ref.h>

#include "tree/node.h"

// Reading a tree. A tree is its root's pointer, null if it is empty, and never changes.
//
// Every step down checks the child against its parent, so not even a hostile tree has cycles,
// shared nodes or keys out of order.

namespace bigdir {

using NodeSource = absl::FunctionRef<Result<NodeRef>(const Pointer&)>;

Result<NodeRef> read_node(Backend& backend, const Pointer& pointer, BlockKind kind);

// A node, with the keys that belong below it. `range.end` is the first key of the next node.
struct Subtree {
  Pointer pointer;
  NodeRef node;
  KeyRange range;

  KeyRange child_range(size_t index) const;
  Result<Subtree> child(size_t index, NodeSource source) const;
};

// The leaf where `key` is or would be. Its node is null if the tree is empty.
Result<Subtree> find_leaf(const Pointer& root, Key key, NodeSource source);

// Whether the way down to `key` passes the node at `offset` of `segment`. It reads no leaf.
Result<bool> leads_through(const Pointer& root, Key key, SegmentId segment, uint64_t offset,
                           NodeSource source);

// Visits every node, parents first and leaves in order.
Status for_each_node(const Pointer& root, NodeSource source,
                     absl::FunctionRef<Status(const Subtree&)> visit);

}  // namespace bigdir
