#pragma once

#include <absl/functional/function_ref.h>

#include "engine/btree/node.h"

// Reading a tree. A tree is its root's pointer, null if it is empty, and never changes.
//
// Every step down checks the child against its parent, so not even a hostile tree has cycles,
// shared nodes or keys out of order.

namespace bigdir {

// Stands in a node for a child that could not be read when a change had to pass through it. The
// records from its key up to `end` are lost, which is not the same as absent: reading one fails.
// Later changes cut a mark into pieces, and erasing its range removes it.
struct LossMark {
  Pointer node;  // The damaged one, whose blocks stay where `salvage` can find them.
  uint8_t level = 0;
  Key end;

  // As the level of a damaged root.
  static constexpr uint8_t kUnknownLevel = 255;

  // Nothing if the value is no mark.
  static std::optional<LossMark> decode(std::string_view value);
  std::string encode() const;
  Error error() const;
};

using NodeSource = absl::FunctionRef<Result<NodeRef>(const Pointer&)>;

Result<NodeRef> read_node(Backend& backend, const Pointer& pointer, BlockKind kind);

// A node, with the keys that belong below it. `range.end` is the first key of the next node.
struct Subtree {
  Pointer pointer;
  NodeRef node;
  KeyRange range;

  KeyRange child_range(size_t index) const;
  Result<Subtree> child(size_t index, NodeSource source) const;
  // What is lost, from the child's key on, if `child` meets damage.
  LossMark loss_at(size_t index) const;
};

// A stretch of keys. Without a node it has no records, or else they are lost.
struct Leaf {
  NodeRef node;
  KeyRange range;
  Pointer pointer;
  std::optional<Error> damage;
  uint8_t damaged_level = 0;
};

// The stretch where `key` is or would be. Damage is no error here.
Result<Leaf> find_leaf(const Pointer& root, Key key, NodeSource source);

// Whether the way down to `key` passes the node at `offset` of `segment`. It reads no leaf.
Result<bool> leads_through(const Pointer& root, Key key, SegmentId segment, uint64_t offset,
                           NodeSource source);

// Visits nodes, parents first and leaves in order, and goes below those for which `visit` is true.
// It goes on past damage, and returns the first at the end.
Status for_each_node(const Pointer& root, NodeSource source,
                     absl::FunctionRef<Result<bool>(const Subtree&)> visit);

}  // namespace bigdir
