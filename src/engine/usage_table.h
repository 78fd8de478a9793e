#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/segment/stream.h"
#include "engine/superblock.h"

namespace bigdir {

struct Segment {
  uint64_t serial = 0;
  uint32_t length = 0;
  uint32_t live_bytes = 0;  // Of the tree's nodes and pages.
  // The trees from `born` up to, but not including, `died` may refer to it. Zero for not yet.
  Generation born{};
  Generation died{};
  // When nothing needed it any more, in seconds since 1970, or zero. Its grace runs from here.
  int64_t unneeded_since = 0;

  // These two are not stored.
  uint32_t usage_table_bytes = 0;
  bool stuck = false;  // The cleaner could not empty it.

  uint64_t used_bytes() const { return uint64_t{live_bytes} + usage_table_bytes; }
  bool is_past_grace(Time now, Duration grace) const;
};

inline constexpr size_t kMaxSnapshotNameBytes = 255;

struct Snapshot {
  std::string name;
  Time created;
  Checkpoint checkpoint;  // Without a usage table.
  Counters counters{};
  Timeline timeline{};
};

// The segments in use and the snapshots, as of a checkpoint. One thread at a time.
//
// It is stored as a tree of its own. That tree cannot count its own nodes, so loading does.
class UsageTable {
 public:
  using Segments = absl::btree_map<uint32_t, Segment>;  // By slot.

  // After damage it holds what could be read.
  Status load(Backend& backend, const Pointer& root);
  // Counts the live bytes anew from the tree, and corrects the checkpoint's `tree_bytes`. That
  // frees the blocks whose records were lost and then erased. If the tree has damage, nothing
  // changes.
  Status recount(Backend& backend, Checkpoint& checkpoint);
  // Reconstructs the records that `load` could not read, from the trees themselves.
  Status rebuild(Backend& backend, Checkpoint& checkpoint);
  // Writes what has changed, and returns the new root. Nodes on the way to `touched` move too.
  Result<Pointer> save(Backend& backend, Stream& stream, const Pointer& root,
                       std::span<const Key> touched, size_t node_bytes);

  const Segments& segments() const { return segments_; }
  const std::map<Generation, Snapshot>& snapshots() const { return snapshots_; }
  // Oldest first.
  std::vector<Snapshot> list_snapshots() const;
  const Snapshot* find_snapshot(std::string_view name) const;
  bool held_by_snapshot(const Segment& segment) const;

  // Records that a segment exists, and is at least so long.
  Result<Segment*> note(const WrittenSegment& written);
  // The tree of generation `now` gains or loses a block.
  Status add(const Pointer& block, Generation now);
  Status drop(const Pointer& block, Generation now);
  void mark_stuck(uint32_t slot) { segments_[slot].stuck = true; }
  void add_snapshot(const Snapshot& snapshot);
  void remove_snapshot(Generation generation);

  // Takes out, and returns, the segments that nothing has needed for `grace`, except the `open`.
  std::vector<SegmentId> retire(std::span<const std::optional<SegmentId>> open, Time now,
                                Duration grace);

 private:
  class Writer;
  using SeenNodes = absl::flat_hash_set<uint64_t>;  // By checksum.

  Status load_record(Key key, std::string_view value);
  Result<Pointer> save_changes(Backend& backend, Stream& stream, const Pointer& root,
                               std::span<const Key> touched, size_t node_bytes);
  // Call it for the newest snapshot first, so that nodes in `seen` can be skipped.
  Status keep_for_snapshot(Backend& backend, const Checkpoint& kept, SeenNodes& seen);
  Status recover_snapshots(Backend& backend, const Checkpoint& checkpoint);
  Status check_sizes(uint64_t segment_bytes) const;
  Result<Segment*> holder_of(const Pointer& block);

  Segments segments_;
  std::map<Generation, Snapshot> snapshots_;
  absl::btree_set<Key> unsaved_;
  bool is_stored_whole_ = true;
};

// Returns whether the blocks that a node leads to are wanted as well.
using BlockVisitor = absl::FunctionRef<Result<bool>(BlockKind, const Pointer&)>;

// Visits all that the usage table counts of a tree: its nodes and pages. It reads only nodes.
Status for_each_block_in_tree(Backend& backend, const Pointer& tree, BlockVisitor visit);

}  // namespace bigdir
