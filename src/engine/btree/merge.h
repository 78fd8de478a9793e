#pragma once

#include <span>

#include "engine/btree/change_set.h"
#include "engine/btree/tree.h"

namespace bigdir {

// Where a merge reads and writes, and who keeps its accounts.
class MergeHost {
 public:
  virtual Result<NodeRef> read(const Pointer& node) = 0;
  virtual Result<Pointer> write(Key first, std::string_view payload) = 0;
  // The new tree no longer refers to this.
  virtual Status drop_node(const Pointer& node) = 0;
  virtual Status drop_page(const Pointer& page) = 0;
  virtual Status add_page(const Pointer& page) = 0;
  // If there is one, a damaged node gives way to marks (see LossMark), and does not end the merge.
  virtual std::optional<uint64_t> object_limit() const { return std::nullopt; }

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
