#pragma once

#include "engine/usage_table.h"

// The usage table's records, as they are stored.

namespace bigdir {

inline constexpr uint8_t kSegmentRecord = 1;
inline constexpr uint8_t kSnapshotRecord = 2;

inline Key segment_key(uint32_t slot) { return Key::of(kSegmentRecord, 0, slot); }
inline Key snapshot_key(Generation generation) {
  return Key::of(kSnapshotRecord, 0, raw(generation));
}

inline std::string encode_segment(const Segment& segment) {
  Encoder<6 * kMaxNumberBytes> out;
  out.number(segment.serial);
  out.number(segment.length);
  out.number(segment.live_bytes);
  out.number(raw(segment.born));
  out.number(raw(segment.died));
  out.number(segment.unneeded_since);
  return std::string(out.view());
}

inline Segment decode_segment(Decoder& in) {
  return {.serial = in.number(),
          .length = in.number<uint32_t>(),
          .live_bytes = in.number<uint32_t>(),
          .born = Generation{in.number()},
          .died = Generation{in.number()},
          .unneeded_since = in.number<int64_t>()};
}

inline std::string encode_snapshot(const Snapshot& snapshot) {
  Encoder<7 * kMaxNumberBytes + kMaxPointerBytes + kMaxSnapshotNameBytes> out;
  out.signed_number(snapshot.created.seconds);
  out.number(snapshot.created.nanoseconds);
  encode(out, snapshot.checkpoint.tree);
  out.number(snapshot.checkpoint.tree_bytes);
  for (const uint64_t counter : snapshot.counters) out.number(counter);
  out.bytes(snapshot.name);
  return std::string(out.view());
}

inline Snapshot decode_snapshot(Generation generation, Decoder& in) {
  Snapshot snapshot;
  snapshot.created = {in.signed_number(), in.number<uint32_t>()};
  snapshot.checkpoint = {generation, decode_pointer(in), in.number()};
  for (uint64_t& counter : snapshot.counters) counter = in.number();
  snapshot.name = in.rest();
  if (snapshot.name.size() > kMaxSnapshotNameBytes) in.fail();
  return snapshot;
}

}  // namespace bigdir
