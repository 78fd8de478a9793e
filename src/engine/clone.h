#pragma once

#include <memory>
#include <optional>

#include "engine/usage_table.h"

// A clone starts as a pinned snapshot of its parent, and writes only segments of its own. Its
// serials begin above all that the snapshot has, so a serial tells whose segment it is.

namespace bigdir {

// Reads the segments below `first_serial` from `parent`. Without one, they count as damaged.
std::unique_ptr<Backend> with_parent(std::unique_ptr<Backend> clone,
                                     std::unique_ptr<Backend> parent, uint64_t first_serial);

// Reads only the way to its record. Safe beside a writer.
Result<bool> has_pin(Backend& backend, uint64_t id);

// Differs between any two states of a clone, and is not zero.
uint64_t state_digest(const Superblock& superblock);

}  // namespace bigdir
