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
// wait for no other request, so full classes cannot deadlock.
enum class RequestClass : uint8_t {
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
inline constexpr size_t kRequestClasses = raw(RequestClass::kLockWaits) + 1;

RequestClass class_of(const Buffer& request);

// How many requests of a class are served at once, for a given `memory=`.
unsigned concurrency_limit(RequestClass request_class, uint64_t memory_bytes);

}  // namespace bigdir::fuse
