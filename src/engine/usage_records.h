#pragma once

#include "engine/tagged_fields.h"
#include "engine/usage_table.h"

// The usage table's records, as they are stored.

namespace bigdir {

inline constexpr uint8_t kSegmentRecord = 1;
inline constexpr uint8_t kSnapshotRecord = 2;
inline constexpr uint8_t kPinRecord = 3;

inline Key segment_key(uint32_t slot) { return Key::of(kSegmentRecord, 0, slot); }
inline Key snapshot_key(Generation generation) {
  return Key::of(kSnapshotRecord, 0, raw(generation));
}

inline Key pin_key(uint64_t id) { return Key::of(kPinRecord, 0, id); }

inline std::string encode_segment(const Segment& segment, const Renumbering* renumbering) {
  Encoder<8 * kMaxNumberBytes> out;
  out.number(segment.serial);
  out.number(segment.length);
  out.number(segment.live_bytes);
  out.number(raw(segment.born));
  out.number(raw(segment.died));
  out.number(segment.unneeded_since);
  if (renumbering != nullptr) {
    out.number(renumbering->from);
    out.number(renumbering->to);
  }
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

enum SnapshotTag : uint8_t { kSnapshotName = 1, kSnapshotTimeline = 2, kSnapshotCounters = 3 };

inline std::string encode_snapshot(const Snapshot& snapshot) {
  Encoder<kMaxSuperblockBytes> out;
  out.signed_number(snapshot.created.seconds);
  out.number(snapshot.created.nanoseconds);
  encode(out, snapshot.checkpoint.tree);
  out.number(snapshot.checkpoint.tree_bytes);
  const std::span counters(snapshot.counters);
  for (const uint64_t counter : counters.first(kFormatOneCounters)) out.number(counter);
  out.byte(0);  // Format 1 has the name here.
  encode_field(out, kSnapshotName, snapshot.name);
  encode_numbers(out, kSnapshotTimeline, std::array{raw(snapshot.timeline)});
  encode_numbers(out, kSnapshotCounters, counters.subspan(kFormatOneCounters));
  return std::string(out.view());
}

inline Snapshot decode_snapshot(Generation generation, Decoder& in) {
  Snapshot snapshot;
  snapshot.created = {in.signed_number(), in.number<uint32_t>()};
  snapshot.checkpoint = {generation, decode_pointer(in), in.number()};
  const std::span counters(snapshot.counters);
  for (uint64_t& counter : counters.first(kFormatOneCounters)) counter = in.number();
  if (Decoder ahead = in; ahead.byte() != 0) {
    snapshot.name = in.rest();
  } else {
    in.byte();
  }
  decode_fields(in, [&](uint64_t tag, Decoder& value) {
    if (tag == kSnapshotName) snapshot.name = value.rest();
    if (tag == kSnapshotTimeline) snapshot.timeline = Timeline{value.number()};
    if (tag != kSnapshotCounters) return;
    for (uint64_t& counter : counters.subspan(kFormatOneCounters)) counter = value.number();
  });
  if (snapshot.name.size() > kMaxSnapshotNameBytes) in.fail();
  return snapshot;
}

inline std::string encode_pin(const Pin& pin) {
  Encoder<kMaxSuperblockBytes> out;
  out.number(raw(pin.base));
  out.signed_number(pin.created.seconds);
  out.number(pin.merged_state);
  out.bytes(pin.location);
  return std::string(out.view());
}

inline Pin decode_pin(uint64_t id, Decoder& in) {
  Pin pin{id, Generation{in.number()}, {in.signed_number()}, in.number(), std::string(in.rest())};
  if (pin.location.size() > kMaxLocationBytes) in.fail();
  return pin;
}

}  // namespace bigdir
