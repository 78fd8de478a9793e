#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bigdir {

// Which side wins where both have changed a path.
enum class Prefer : uint8_t { kNeither, kClone, kVolume };

struct MergeOptions {
  Prefer prefer = Prefer::kNeither;
  bool deletes_clone = false;  // Once it is merged, unless it is kept.
};

struct MergeReport {
  bool is_applied = false;  // If not, there are conflicts.
  bool was_applied_before = false;
  // It has snapshots or clones of its own, so it stays usable until it is released.
  bool is_kept = false;
  uint64_t changes = 0;  // Paths that were added, changed or removed. A removed tree is one.
  uint64_t conflict_count = 0;
  std::vector<std::string> conflicts;  // The first thousand or so. They start with a slash.
};

}  // namespace bigdir
