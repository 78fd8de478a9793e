#pragma once

#include <functional>

#include "engine/context.h"
#include "engine/usage_table.h"

// Moving blocks in the present tree and in the snapshots together. What the trees shared before,
// they share afterwards. A pinned snapshot stays as it is.

namespace bigdir {

// A block moves if its owner is among `owners` and `selects` agrees. So do the nodes above it.
struct Relocation {
  std::vector<Key> owners;  // Sorted.
  std::function<bool(const Pointer&)> selects;
};

// Writes a page anew, compressed only if it was.
Result<Pointer> copy_page_as(Key owner, Backend& from, const Pointer& page, Stream& to);

// How much `relocate` would write. It reads only nodes.
Result<uint64_t> relocation_bytes(EngineContext& context, const UsageTable& usage_table,
                                  const Relocation& relocation);

// Writes the blocks anew, and updates `next`, the snapshots and the counts. What is damaged stays.
Status relocate(Backend& backend, Mirror streams, const Relocation& relocation,
                UsageTable& usage_table, Checkpoint& next);

}  // namespace bigdir
