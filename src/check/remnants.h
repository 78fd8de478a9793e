#pragma once

#include "tree/node.h"

namespace bigdir::check {

// Makes a node of the pointers that survive in a damaged one, or returns null if none does. Each is
// vouched for by its own checksum, and what it leads to names its key, so nothing is guessed.
// Only what lies in `range` is taken, and the result is below `parent_level`.
NodeRef piece_together(Backend& backend, const Pointer& damaged_node, KeyRange range,
                       uint8_t parent_level);

}  // namespace bigdir::check
