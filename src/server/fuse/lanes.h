#pragma once

#include <linux/fuse.h>

#include <cstddef>
#include <cstdint>

#include "server/fuse/buffer.h"

namespace bigdir::fuse {

inline const fuse_in_header& header_of(const Buffer& request) {
  return *reinterpret_cast<const fuse_in_header*>(request.bytes().data());
}

template <class Body>
const Body& body_of(const Buffer& request) {
  return *reinterpret_cast<const Body*>(&header_of(request) + 1);
}

// Requests that tend to wait for the same thing. A handler may wait for reads and writes, which
// wait for no other request, so full lanes cannot lock each other up.
enum class Lane : uint8_t {
  kLookups,
  kListings,
  kSmallReads,
  kLargeReads,
  kSmallWrites,
  kLargeWrites,
  kCopies,
  kChanges,
  kSyncs,
  kLockWaits,
};
inline constexpr size_t kLanes = 10;

Lane lane_of(const Buffer& request);

// How many requests of a lane are served at once under a `memory=`.
unsigned width_of(Lane lane, uint64_t memory_bytes);

}  // namespace bigdir::fuse
