#pragma once

#include <array>
#include <string>

#include "engine/segment/log.h"

namespace bigdir {

// The one that is written. Earlier ones are read too.
inline constexpr uint32_t kFormatVersion = 2;

// A reader must know every required feature; a writer must know the others too.
inline constexpr uint64_t kFeatureZstd = 1;
// Only the envelope of an encrypted superblock has this. See encryption.h.
inline constexpr uint64_t kFeatureEnvelope = 1 << 4;
inline constexpr uint64_t kFeatureClone = 2;
inline constexpr uint64_t kKnownRequiredFeatures = kFeatureZstd | kFeatureClone;
inline constexpr uint64_t kKnownWriterFeatures = 0;

// Numbers that the layer above keeps with each commit. The first is above the object of every key.
using Counters = std::array<uint64_t, 8>;
// Format 1 has only so many, and the others read as zero.
inline constexpr size_t kFormatOneCounters = 4;

// A volume's identity, which its copies share.
using Uuid = std::array<uint64_t, 2>;
// Names a history. It is zero at first, and random after each rollback.
enum class Timeline : uint64_t {};

// Counts checkpoints.
enum class Generation : uint64_t {};

// The volume as of one checkpoint.
struct Checkpoint {
  Generation generation{};
  Pointer tree;
  uint64_t tree_bytes = 0;  // Of its nodes.
  Pointer usage_table;
  // Every key of the tree has a lower object, so damage has lost none from here on. It is not
  // stored.
  uint64_t object_limit = Key::kMaxObject;
  // Whether some nodes of the tree may have no twin.
  bool has_single_nodes = false;
};

// A state of a volume, by which its copies tell what they have.
struct Revision {
  uint64_t branch = 0;
  Generation generation{};
  uint64_t log_end = 0;

  bool leads_to(const Revision& later) const {
    return branch == later.branch && generation <= later.generation && log_end <= later.log_end;
  }
  friend bool operator==(const Revision&, const Revision&) = default;
};

// While a copy is being updated, new segments in a range of slots lie further on in its file.
struct Displacement {
  uint64_t first_serial = 0;
  uint32_t first_slot = 0;
  uint32_t end_slot = 0;
  uint32_t distance = 0;

  bool applies_to(SegmentId id) const {
    return id.serial >= first_serial && id.slot >= first_slot && id.slot < end_slot;
  }
  SegmentId place_of(SegmentId id) const {
    return {applies_to(id) ? id.slot + distance : id.slot, id.serial};
  }
  friend bool operator==(const Displacement&, const Displacement&) = default;
};

inline constexpr size_t kMaxLocationBytes = 1024;

// The volume that a clone was made from.
struct Parent {
  Uuid uuid{};
  uint64_t pin = 0;  // That of the clone, there.
  // The segments with lower serials are the parent's. Zero in a volume that is no clone.
  uint64_t first_serial = 0;
  bool is_merged = false;  // Its pin may have gone.
  std::string location;
};

// The one record that is ever replaced. Everything else is reached from it.
struct Superblock {
  uint32_t version = kFormatVersion;  // As it was read.
  uint64_t required_features = 0;
  uint64_t writer_features = 0;
  bool closed_cleanly = true;
  uint64_t cap_bytes = 0;  // Zero for none.
  uint64_t next_serial = 1;
  Checkpoint checkpoint;
  LogSpan log;
  Counters counters{};
  Uuid uuid{};
  Timeline timeline{};
  // A copy starts as `origin`. Any changes of its own are on `branch`, which is zero in an
  // original.
  uint64_t branch = 0;
  Revision origin;
  Displacement displacement;
  Parent parent;

  bool is_clone() const { return parent.first_serial != 0; }
  Revision revision() const {
    const bool is_as_copied =
        checkpoint.generation == origin.generation && log.end == origin.log_end;
    return is_as_copied ? origin : Revision{branch, checkpoint.generation, log.end};
  }
  Codec codec() const {
    return (required_features & kFeatureZstd) != 0 ? Codec::kZstd : Codec::kNone;
  }
};

std::string encode_superblock(const Superblock& superblock);
// ENOTSUP for a format that is too new to be read.
Result<Superblock> decode_superblock(std::string_view bytes);
// The same for one that is too new to be written.
Status check_writable_superblock(std::string_view bytes);

}  // namespace bigdir
