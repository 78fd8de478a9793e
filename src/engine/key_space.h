#pragma once

#include <algorithm>

#include "engine/segment/scan.h"

// What keys mean to the engine. The B+tree and the segments only order and store them.

namespace bigdir {

// The highest kind of record is a page of data, whose value in the tree is a pointer to its block.
inline constexpr uint8_t kPageKind = 7;
inline constexpr KeyRange kPageKeys{Key::of(kPageKind, 0, 0), Key::of(kPageKind + 1, 0, 0)};
inline constexpr size_t kMaxPageBytes = 4 * kKiB;

// The pages from this offset on are extents, each of which stands for several of the others.
inline constexpr uint64_t kFirstExtentOffset = uint64_t{1} << 52;
inline constexpr uint64_t kPagesPerExtent = 8;
inline constexpr size_t kExtentBytes = kPagesPerExtent * kMaxPageBytes;
static_assert(kExtentBytes <= kMaxPayloadBytes);

constexpr bool is_page(Key key) { return key.kind() == kPageKind; }
constexpr bool is_extent(Key page) { return page.offset >= kFirstExtentOffset; }
constexpr size_t max_bytes(Key page) { return is_extent(page) ? kExtentBytes : kMaxPageBytes; }

// Only the leaves of short records are worth compressing: pointers are mostly checksums.
inline Block node_block(Key first, std::string_view payload) {
  return {BlockKind::kNode, first, payload, payload.starts_with('\0') && !is_page(first)};
}

// The first range, at or after `from`, that can hold keys whose objects are below `object_limit`.
constexpr KeyRange possible_keys(Key from, uint64_t object_limit) {
  object_limit = std::clamp<uint64_t>(object_limit, 1, Key::kMaxObject);
  if (from.kind() <= kPageKind && from.object() >= object_limit) {
    from = Key::of(from.kind() + 1, 0, 0);
  }
  if (from.kind() > kPageKind) return {kEndKey, kEndKey};
  return {from, Key::of(from.kind(), object_limit, 0)};
}

// The BlockFilter for a volume: whether the engine could have written this header.
inline bool is_engine_block(const ScannedBlock& block) {
  if (block.kind != BlockKind::kPage) return block.owner < kPageKeys.end;
  return is_page(block.owner) && block.payload_bytes <= max_bytes(block.owner);
}

}  // namespace bigdir
