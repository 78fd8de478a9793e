#pragma once

#include "fs/volume/rig/sim_volume.h"
#include "trust/harness/script.h"

namespace bigdir::test {

// One of the disk's operations fails. Unless that is a sync, the volume must go on afterwards.
struct Fault {
  DiskOp op{};
  uint64_t nth = 0;  // Counts from 0, within the script.
  int code = EIO;
  bool lasts = false;  // All later ones of its kind fail too, for minutes or until it is reopened.
};

// A sync that the disk reports as done without doing it, which a trial must notice.
enum class Sabotage : uint8_t { kNone, kSyncBeforeSuperblock, kSyncAfterSuperblock };

// A script to run on a simulated volume and on a model of it. Each operation must give the same
// result on both, and each crash must leave a prefix of them that has all that was synced and all
// that is `commit_bound` old. The same trial always runs the same way.
struct Trial {
  uint64_t seed = 1;
  Script setup;  // Runs first, without crashes or faults.
  Script script;
  NewVolume volume = kTinyVolume;
  bool encrypts = false;
  VolumeOptions options = tiny_options();
  std::function<std::shared_ptr<SimDisk>()> blank_disk = [] { return std::make_shared<SimDisk>(); };
  Duration commit_bound = std::chrono::seconds(1);

  // How many of the ways to lose power are tried at each change to the disk.
  int crashes_per_change = 1;
  // Whether operations also run in the middle of commits, checkpoints and index merges.
  bool interleave = false;
  std::optional<uint64_t> host_bytes;
  Quota quota;  // Of the root.
  std::optional<Fault> fault;
  Sabotage sabotage = Sabotage::kNone;
};

// Trials whose seed is this, modulo 16, write extents.
inline constexpr uint64_t kSeedOfExtents = 15;
// And these roll back, are backed up, and have a quota.
inline constexpr uint64_t kSeedOfRollbacks = 14;

// A long trial whose script and settings follow from the seed.
Trial random_trial(uint64_t seed, size_t operations);
Trial short_trial(uint64_t number);

// Counts of "crashes", "interleaved", "refused" and "over_quota" (operations), "rollbacks",
// "updates" (of a backup), "faults", "disk.N" (calls, for each DiskOp), and the sums of the
// volume's own counters. An error says what went wrong, and where.
Result<Stats> run_trial(const Trial& trial);

inline std::string disk_counter(DiskOp op) { return "disk." + std::to_string(raw(op)); }

}  // namespace bigdir::test
