#pragma once

#include <array>
#include <string>

#include "engine/segment/log.h"

namespace bigdir {

// The one that is written. Earlier ones are read too.
inline constexpr uint32_t kFormatVersion = 2;

// A reader must know every required feature; a writer must know the others too.
inline constexpr uint64_t kFeatureZstd = 1;
inline constexpr uint64_t kKnownRequiredFeatures = kFeatureZstd;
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
