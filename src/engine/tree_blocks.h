#pragma once

#include <absl/functional/function_ref.h>

#include "engine/segment/block.h"

namespace bigdir {

// Returns whether the blocks that a node leads to are wanted as well.
using BlockVisitor = absl::FunctionRef<Result<bool>(BlockKind, const Pointer&)>;

// Visits every node and page of a tree. It reads and verifies the nodes only.
Status for_each_block_in_tree(Backend& backend, const Pointer& tree, BlockVisitor visit);

}  // namespace bigdir
