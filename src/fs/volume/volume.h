#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/backend/backend.h"
#include "fs/following.h"
#include "fs/maintenance.h"
#include "fs/posix/store.h"
#include "fs/snapshots.h"

namespace bigdir {

class Engine;
class Gate;

inline constexpr uint64_t kMinCapBytes = 8 * kMiB;
inline constexpr uint64_t kMinMemoryBytes = 16 * kMiB;

// With an eighth for the memtables and one for the layers above, these leave the node cache 1/16.
constexpr uint64_t max_dirty_bytes(uint64_t memory_bytes) { return memory_bytes / 4; }
constexpr uint64_t max_dirhash_bytes(uint64_t memory_bytes) { return memory_bytes / 16 * 7; }

struct NewVolume {
  uint64_t cap_bytes = 0;  // Zero for none.
  bool compress = false;
  uint64_t segment_bytes = 0;  // For tests. Zero suits it to the cap and the backend.
};

// Lets tests reach every mechanism with little data.
struct VolumeTuning {
  uint64_t node_bytes = 8 * kKiB;
  bool compresses_nodes = true;
  uint64_t min_segment_bytes_for_extents = kMiB;
  bool mirrors_metadata = true;  // In a file. A bucket replicates by itself.
  std::optional<uint64_t> memtable_bytes;
  std::optional<uint64_t> cache_bytes;
  // A directory's table becomes a stored run at `max` names, or at `min` if it must be dropped.
  uint64_t min_run_names = 2048;
  uint64_t max_table_names = 64 * 1024;
  // The inode numbers that are skipped after a crash, so that no file handle of a lost file leads
  // to a new one. Two full memtables hold fewer new inodes than this.
  uint64_t ino_margin = 1 << 22;
  // Compare every lookup with a scan, and abort if they differ.
  bool verify_lookups = false;
  // Without threads a run can be replayed exactly. Call `run_background_work` to let background
  // work happen.
  bool threads = true;
};

struct VolumeOptions {
  bool read_only = false;
  // Opens this snapshot, read-only, instead of the present state.
  std::string snapshot;
  // Whether a reader of a bucket moves on to the writer's commits, or keeps the state it opened.
  bool follow = false;
  // Replaces the stored cap while the volume is open. Zero keeps it.
  uint64_t cap_bytes = 0;

  // Covers every cache and table. An eighth is left for the layers above.
  uint64_t memory_bytes = 512 * kMiB;
  // These two are shares of `memory_bytes`, and follow from it unless they are given.
  std::optional<uint64_t> dirty_bytes;
  std::optional<uint64_t> dirhash_max_bytes;
  // Smaller directories are scanned.
  uint64_t dirhash_min_bytes = 2560;

  VolumeTuning tuning;
};

// The Store that lasts.
class Volume : public Store {
 public:
  // Does the background work that is due, for a volume without threads.
  virtual void run_background_work() = 0;
  // These five are valid until `close`. The first is null unless it `follows`.
  virtual Following* following() = 0;
  virtual Snapshots& snapshots() = 0;
  virtual Maintenance& maintenance() = 0;
  virtual Engine& engine() = 0;
  virtual Gate& gate() = 0;
};

// Writes an empty volume, without even a root directory, to a backend that was just created.
Status create_volume(Backend& backend, const NewVolume& what, Environment& environment);

// Recovers from a crash if there was one. Starts threads, unless it is read-only.
Result<std::unique_ptr<Volume>> open_volume(std::unique_ptr<Backend> backend,
                                            const VolumeOptions& options, Environment& environment);

// Makes a snapshot's state the present, atomically. The backend must be open for writing.
Status roll_back_volume(std::unique_ptr<Backend> backend, const VolumeOptions& options,
                        const std::string& snapshot, Environment& environment);

// Safe beside a writer.
Result<std::vector<SnapshotInfo>> list_snapshots(Backend& backend);
Result<std::vector<SnapshotInfo>> measure_snapshots(Backend& backend);

}  // namespace bigdir
