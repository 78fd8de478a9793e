#pragma once

#include <string>

#include "base/units.h"
#include "engine/superblock.h"

namespace bigdir {

struct EngineSettings {
  bool read_only = false;
  // The snapshot to open instead of the present state.
  std::string snapshot;
  // Open a damaged volume read-only, as far as it can be read, instead of refusing it.
  bool tolerate_damage = false;
  // Whether a read-only engine moves on to what a writer elsewhere commits.
  bool follow = false;
  // Overrides the stored cap while the volume is open. Zero keeps it.
  uint64_t cap_bytes = 0;
  // What a writer adds to each counter after a crash, to pass the values that the lost steps saw.
  Counters crash_margins{};

  uint64_t cache_bytes = 64 * kMiB;
  // The most file data that may wait to be written.
  uint64_t dirty_bytes = 32 * kMiB;
  // The most that one memtable holds. There are two during a checkpoint.
  uint64_t memtable_bytes = 16 * kMiB;
  uint64_t node_bytes = 8 * kKiB;
  // Without threads, background work is done only by `run_background_work` and by callers that
  // cannot go on.
  bool threads = true;
};

}  // namespace bigdir
