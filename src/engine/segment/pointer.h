#pragma once

#include <cstdint>
#include <string>

#include "base/codec.h"
#include "engine/backend/backend.h"

namespace bigdir {

// Where a block is, and the checksum that it must have. The segment's serial dates it.
struct Pointer {
  // Where the same bytes are once more, in another segment, unless the serial is zero.
  struct Twin {
    uint32_t slot = 0;
    uint32_t offset = 0;
    uint64_t serial = 0;

    friend bool operator==(const Twin&, const Twin&) = default;
  };

  SegmentId segment;
  uint32_t offset = 0;
  uint32_t length = 0;
  uint64_t checksum = 0;
  Twin twin;

  bool null() const { return length == 0; }
  uint64_t end() const { return uint64_t{offset} + length; }
  bool has_twin() const { return twin.serial != 0; }
  uint64_t stored_bytes() const { return uint64_t{length} * (has_twin() ? 2 : 1); }
  // These two lead to one copy each.
  Pointer first_copy() const { return {segment, offset, length, checksum}; }
  Pointer second_copy() const { return {{twin.slot, twin.serial}, twin.offset, length, checksum}; }
  friend bool operator==(const Pointer&, const Pointer&) = default;
};

// The one or two copies of a block, as a range.
class Copies {
 public:
  explicit Copies(const Pointer& block) : copies_{block.first_copy(), block.second_copy()} {}

  const Pointer* begin() const { return copies_.data(); }
  const Pointer* end() const { return begin() + (copies_[1].segment.serial != 0 ? 2 : 1); }

 private:
  std::array<Pointer, 2> copies_;
};

inline constexpr size_t kMaxPointerBytes = 7 * kMaxNumberBytes + 8;
// Added to the stored length, if a twin follows. The bits above it are for features to come.
inline constexpr uint32_t kTwinFlag = 1 << 20;

template <size_t Capacity>
void encode(Encoder<Capacity>& out, const Pointer& pointer) {
  out.number(pointer.segment.slot);
  out.number(pointer.segment.serial);
  out.number(pointer.offset);
  out.number(pointer.length | (pointer.has_twin() ? kTwinFlag : 0));
  out.fixed(pointer.checksum, 8);
  if (!pointer.has_twin()) return;
  out.number(pointer.twin.slot);
  out.number(pointer.twin.serial);
  out.number(pointer.twin.offset);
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
  if ((pointer.length & kTwinFlag) == 0) return pointer;
  pointer.length &= ~kTwinFlag;
  pointer.twin.slot = in.number<uint32_t>();
  pointer.twin.serial = in.number();
  pointer.twin.offset = in.number<uint32_t>();
  if (!pointer.has_twin()) in.fail();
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
