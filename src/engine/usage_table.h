#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/segment/stream.h"
#include "engine/superblock.h"

namespace bigdir {

// As a limit below which serials are held: nothing at all is freed, not even after its grace.
inline constexpr uint64_t kHoldsAll = ~uint64_t{0};

struct Segment {
  uint64_t serial = 0;
  uint32_t length = 0;
  uint32_t live_bytes = 0;  // Of the tree's nodes and pages.
  // The trees from `born` up to, but not including, `died` may refer to it. Zero for not yet.
  Generation born{};
  Generation died{};
  // When nothing needed it any more, in seconds since 1970, or zero. Its grace runs from here.
  int64_t unneeded_since = 0;

  // These three are not stored.
  uint32_t usage_table_bytes = 0;
  bool stuck = false;  // The cleaner could not empty it.
  // If a census has counted it: all the trees together need no more of it than this.
  std::optional<uint32_t> census_bytes;

  uint64_t used_bytes() const { return uint64_t{live_bytes} + usage_table_bytes; }
  bool is_past_grace(Time now, Duration grace) const;
};

// The pages of a segment that came from a clone name their owners by the clone's numbers.
struct Renumbering {
  uint64_t from = 0;  // The objects from this one on are now those from `to` on.
  uint64_t to = 0;

  Key apply(Key owner) const {
    if (owner.object() < from) return owner;
    return Key::of(owner.kind(), (owner.object() - from + to) & Key::kMaxObject, owner.offset);
  }
};

inline constexpr size_t kMaxSnapshotNameBytes = 255;
// A user cannot give a snapshot such a name.
inline constexpr std::string_view kBasePrefix = "base of clones ";

struct Snapshot {
  std::string name;
  Time created;
  Checkpoint checkpoint;  // Without a usage table.
  Counters counters{};
  Timeline timeline{};

  // Whether it is there only for its pins, and goes with the last.
  bool is_hidden() const { return name.starts_with(kBasePrefix); }
};

inline uint64_t count_shown(std::span<const Snapshot> snapshots) {
  return snapshots.size() - std::ranges::count_if(snapshots, &Snapshot::is_hidden);
}

// A clone's claim on a snapshot, whose blocks then stay exactly where they are.
struct Pin {
  uint64_t id = 0;
  Generation base{};
  Time created;
  uint64_t merged_state = 0;  // The `state_digest` of the clone when it was last merged, or zero.
  std::string location;
};

// The segments in use and the snapshots, as of a checkpoint. One thread at a time.
//
// It is stored as a tree of its own. That tree cannot count its own nodes, so loading does.
class UsageTable {
 public:
  using Segments = absl::btree_map<uint32_t, Segment>;       // By slot.
  using LiveBytes = absl::flat_hash_map<uint32_t, int64_t>;  // By slot.

  UsageTable() = default;
  // It keeps no count of the segments below `first_serial`, which are a parent's.
  explicit UsageTable(uint64_t first_serial) : first_serial_(first_serial) {}

  // After damage it holds what could be read.
  Status load(Backend& backend, const Pointer& root);
  // Counts the live bytes anew from the tree, and corrects the checkpoint's `tree_bytes`. That
  // frees the blocks whose records were lost and then erased. If the tree has damage, nothing
  // changes.
  Status recount(Backend& backend, Checkpoint& checkpoint);
  // Reconstructs the records that `load` could not read, from the trees themselves.
  Status rebuild(Backend& backend, Checkpoint& checkpoint);
  // Writes what has changed, and returns the new root. Nodes on the way to `touched` move too.
  Result<Pointer> save(Backend& backend, Mirror streams, const Pointer& root,
                       std::span<const Key> touched, size_t node_bytes);
  // Has the next `save` replace every node.
  void store_anew() { is_stored_whole_ = false; }
  bool is_stored_whole() const { return is_stored_whole_; }

  uint64_t memory_bytes() const {
    return (segments_.size() * sizeof(Segments::value_type) +
            adopted_.size() * sizeof(decltype(adopted_)::value_type)) *
           5 / 4;
  }
  const Segments& segments() const { return segments_; }
  const std::map<Generation, Snapshot>& snapshots() const { return snapshots_; }
  // Oldest first.
  std::vector<Snapshot> list_snapshots() const;
  const Snapshot* find_snapshot(std::string_view name) const;
  // The roots of the snapshots, oldest first, and then that of `present`.
  std::vector<Pointer> trees(const Checkpoint& present) const;
  bool held_by_snapshot(const Segment& segment) const;
  bool is_inherited(SegmentId segment) const { return segment.serial < first_serial_; }
  const std::map<uint64_t, Pin>& pins() const { return pins_; }
  bool is_pinned(Generation snapshot) const { return pinned_.contains(snapshot); }
  bool held_by_pin(const Segment& segment) const;
  bool is_adopted(SegmentId segment) const { return adopted_.contains(segment.serial); }
  // The key of a page that a scan of the segment has found with this owner.
  Key key_of_page(SegmentId segment, Key owner) const;

  // Records that a segment exists, and is at least so long.
  Result<Segment*> note(const WrittenSegment& written);
  // The tree of generation `now` gains or loses a block.
  Status add(const Pointer& block, Generation now);
  Status drop(const Pointer& block, Generation now);
  // The snapshots from `first` to `last` may refer to this segment.
  Status keep(const WrittenSegment& written, Generation first, Generation last);
  // For another tree that takes the place of the present one.
  Status check_live_bytes(const LiveBytes& live) const;
  void set_live_bytes(const LiveBytes& live, Generation now);

  void set_census(uint32_t slot, uint64_t bytes);
  void forget_census();
  // No tree refers to this block any more, unless the census is forgotten before `retire`.
  void count_as_moved(const Pointer& block);
  // A segment that is still held is not picked again until the next census, or ever if it is as
  // `before`.
  void end_repacking(SegmentId id, const Segment& before);

  void mark_stuck(uint32_t slot) { segments_[slot].stuck = true; }
  void add_snapshot(const Snapshot& snapshot);
  // One that is pinned is only hidden.
  void remove_snapshot(Generation generation);
  void set_pin(const Pin& pin);
  void remove_pin(uint64_t id);
  Status adopt(const WrittenSegment& written, Renumbering renumbering);

  // Takes out, and returns, the segments that nothing has needed for `grace`, except the `open`.
  // Those with a serial below `held_below` count as needed, if they were until now.
  std::vector<SegmentId> retire(std::span<const std::optional<SegmentId>> open, uint64_t held_below,
                                Time now, Duration grace);

 private:
  class Writer;
  using SeenNodes = absl::flat_hash_set<std::pair<uint64_t, uint32_t>>;  // By serial and offset.

  Status load_record(Key key, std::string_view value);
  // Empty if there is no such record.
  std::string encode_record(Key key) const;
  Result<Pointer> save_changes(Backend& backend, Mirror streams, const Pointer& root,
                               std::span<const Key> touched, size_t node_bytes);
  // Call it for the newest snapshot first, so that nodes in `seen` can be skipped.
  Status keep_for_snapshot(Backend& backend, const Checkpoint& kept, SeenNodes& seen);
  Status recover_snapshots(Backend& backend, const Checkpoint& checkpoint);
  Status check_sizes(uint64_t segment_bytes) const;
  Status add_own_node(const Pointer& node);
  Result<Segment*> holder_of(const Pointer& block);

  uint64_t first_serial_ = 0;
  Segments segments_;
  absl::btree_map<uint64_t, Renumbering> adopted_;  // By serial.
  std::map<Generation, Snapshot> snapshots_;
  std::map<uint64_t, Pin> pins_;
  std::map<Generation, uint64_t> pinned_;  // How many pins each has.
  absl::btree_set<Key> unsaved_;
  bool is_stored_whole_ = true;
};

// Returns whether the blocks that a node leads to are wanted as well.
using BlockVisitor = absl::FunctionRef<Result<bool>(BlockKind, const Pointer&)>;

// Visits all that the usage table counts of a tree: its nodes and pages. It reads only nodes.
Status for_each_block_in_tree(Backend& backend, const Pointer& tree, BlockVisitor visit);

}  // namespace bigdir
