#pragma once

#include <vector>

#include "fs/conformance/operations/operation.h"

namespace bigdir::test {

// One thing that happens to a volume.
struct Step {
  enum class Kind : uint8_t {
    kOperation,
    kHold,  // Of `operation.path` in the root, so that deleting it makes an orphan.
    kTick,  // A third of a second passes, and the background work that is due is done.
    kCheckpoint,
    kCompact,
    kMend,
    kSnapshot,
    kDropSnapshot,  // The oldest.
    kRollBack,      // To the newest, between two mounts.
    kBackUp,        // Makes or updates a copy of what is durable.
    kRemount,
    kKill,      // The process dies, and the volume is opened again.
    kPowerCut,  // The same, and the disk loses some of what was not synced.
  };

  Kind kind = Kind::kOperation;
  Operation operation;
};
using Script = std::vector<Step>;

std::string describe(const Step& step);

// Random operations, among them a directory that fills and empties, with every other kind of step.
Script random_script(uint64_t seed, size_t operations, size_t max_write_bytes = 12'000);

// Adds snapshots, rollbacks and backups, and takes out the holds, which a quota would count.
Script with_snapshots_in_use(uint64_t seed, Script script);

// Makes the few files that short scripts work on.
Script short_script_setup();
// How many scripts of up to `length` steps there are, and the one with a given number.
uint64_t short_script_count(int length);
Script short_script(uint64_t number);

}  // namespace bigdir::test
