#pragma once

#include <span>

#include "engine/btree/change_set.h"
#include "engine/btree/tree.h"

namespace bigdir {

// The I/O and the space accounting of a merge.
class MergeHost {
 public:
  virtual Result<NodeRef> read(const Pointer& node) = 0;
  virtual Result<Pointer> write(Key first, std::string_view payload) = 0;
  // The new tree does not refer to this node.
  virtual Status drop_node(const Pointer& node) = 0;

  // The records in this range have pointers as values. Each that is added or dropped is reported.
  virtual KeyRange pointer_keys() const { return {kEndKey, kEndKey}; }
  virtual Status add_pointer(const Pointer& /*block*/) { return {}; }
  virtual Status drop_pointer(const Pointer& /*block*/) { return {}; }

  // The first range, at or after `from`, where the old tree can have keys. If the host knows that,
  // a damaged node is replaced by LossMarks. Otherwise it fails the merge.
  virtual std::optional<KeyRange> old_keys(Key /*from*/) const { return std::nullopt; }

 protected:
  ~MergeHost() = default;
};

// Makes the tree that results from `changes`, in one pass. It shares every untouched node with the
// old tree, fills new nodes to about `node_bytes`, and joins those that have become small with
// their neighbours. The nodes on the way to each key of `touched`, which is sorted, are rewritten
// even if nothing in them changed.
Result<Pointer> merge_tree(const Pointer& root, const ChangeSet& changes,
                           std::span<const Key> touched, size_t node_bytes, MergeHost& host);

}  // namespace bigdir
