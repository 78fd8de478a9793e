#pragma once

#include <cstdint>
#include <string>

#include "base/codec.h"
#include "engine/backend/backend.h"

namespace bigdir {

// Where a block is, and the checksum that it must have. The segment's serial dates it.
struct Pointer {
  SegmentId segment;
  uint32_t offset = 0;
  uint32_t length = 0;
  uint64_t checksum = 0;

  bool null() const { return length == 0; }
  uint64_t end() const { return uint64_t{offset} + length; }
  friend bool operator==(const Pointer&, const Pointer&) = default;
};

inline constexpr size_t kMaxPointerBytes = 4 * kMaxNumberBytes + 8;

template <size_t Capacity>
void encode(Encoder<Capacity>& out, const Pointer& pointer) {
  out.number(pointer.segment.slot);
  out.number(pointer.segment.serial);
  out.number(pointer.offset);
  out.number(pointer.length);
  out.fixed(pointer.checksum, 8);
}

inline Encoder<kMaxPointerBytes> encoded(const Pointer& pointer) {
  Encoder<kMaxPointerBytes> out;
  encode(out, pointer);
  return out;
}

inline Pointer decode_pointer(Decoder& in) {
  Pointer pointer;
  pointer.segment.slot = in.number<uint32_t>();
  pointer.segment.serial = in.number();
  pointer.offset = in.number<uint32_t>();
  pointer.length = in.number<uint32_t>();
  pointer.checksum = in.fixed(8);
  return pointer;
}

// The error for stored bytes that are not what they must be.
inline Error damaged(std::string_view what) {
  return Error(Error::kDamage, "damaged " + std::string(what));
}

// A value that consists of one pointer, which is not null.
inline Result<Pointer> parse_pointer(std::string_view value) {
  Decoder in(value);
  const Pointer pointer = decode_pointer(in);
  if (!in.done() || pointer.null()) return damaged("pointer");
  return pointer;
}

// How far a segment has been written.
struct WrittenSegment {
  SegmentId segment;
  uint64_t length = 0;
};

}  // namespace bigdir
