#pragma once

#include <span>
#include <vector>

#include "engine/btree/tree.h"

// Which trees have which blocks. Snapshots share nearly everything, so these walk all the trees at
// once, in order of key, and cost what differs between them.

namespace bigdir {

// The first and the last of the trees that have a block, by their place in a list.
struct Holders {
  size_t first = 0;
  size_t last = 0;

  bool is_one() const { return first == last; }
};

struct HeldBlock {
  BlockKind kind{};
  Key owner;
  Pointer pointer;
  Holders holders;
};

// Visits each block whose holders are `wanted`, once. A further holder must never make a block
// wanted. It goes on past damaged nodes, and returns the first at the end.
Status for_each_held_block(std::span<const Pointer> trees, NodeSource source,
                           absl::FunctionRef<bool(Holders)> wanted,
                           absl::FunctionRef<Status(const HeldBlock&)> visit);

// For each tree, the stored bytes that no other has.
Result<std::vector<uint64_t>> count_exclusive_bytes(Backend& backend,
                                                    std::span<const Pointer> trees);

}  // namespace bigdir
