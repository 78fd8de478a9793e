#pragma once

#include "engine/backend/backend.h"
#include "fs/source/source.h"

// Work on a whole volume that is not mounted for writing.
namespace bigdir {

struct CloneSummary {
  std::string id;
  std::string location;
  Time created;
  bool is_merged = false;
};

struct VolumeSummary {
  uint32_t format = 0;
  bool is_compressed = false;
  bool is_encrypted = false;
  uint64_t cap_bytes = 0;  // Zero for none.
  uint64_t inodes = 0;
  uint64_t stored_bytes = 0;  // What its file takes of the host's disk, or its objects of a bucket.
  uint64_t snapshots = 0;
  bool has_space_to_free = false;    // Removed files still count among the others.
  std::string parent;                // Empty unless it is a clone.
  std::vector<CloneSummary> clones;  // Oldest first.
};

// `opened` is that source, open for reading.
Result<VolumeSummary> summarize_volume(const Source& source, std::unique_ptr<Backend> opened);

// In a clone that has lost its parent, the parent's blocks count as damaged.
Result<std::unique_ptr<Backend>> open_for_salvage(const Source& source);

// Renews the superblock, the usage table and each node that has one good copy. Returns how many
// nodes that were. It frees nothing that anything leads to.
Result<uint64_t> repair_volume(const Source& source);

// Frees removed trees, and then packs the live data. An error from `on_progress` stops it.
using CompactProgress = absl::FunctionRef<Status(uint64_t freed_files, uint64_t moved_bytes)>;
Status compact_volume(const Source& source, const SourceOptions& options,
                      CompactProgress on_progress);

// Copies it with its snapshots to a new volume, of which a failure leaves nothing.
Status copy_volume(Backend& from, const Source& to);

// Brings an earlier copy up to date, or makes the first.
Status update_copy(Backend& from, const Source& to);

// Makes `path` what it is in a snapshot, or the whole volume if it is empty.
Status roll_back(const Source& source, const SourceOptions& options, const std::string& snapshot,
                 std::string_view path);
// This one also works beside a writer.
Result<std::vector<SnapshotInfo>> measure_snapshots(const Source& source);
// Opens only the store, so it frees no orphans and needs no sound root directory.
Status change_snapshots(const Source& source, absl::FunctionRef<Status(Snapshots&)> change);

}  // namespace bigdir
