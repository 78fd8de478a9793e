#pragma once

#include <compare>
#include <cstdint>

#include "base/codec.h"

namespace bigdir {

// A 128-bit key, ordered by kind (the top byte of `id`), object and offset. The split only makes
// keys short to encode: engine/key_space.h gives the fields their meaning.
struct Key {
  uint64_t id = 0;
  uint64_t offset = 0;

  static constexpr int kKindShift = 56;
  static constexpr uint64_t kMaxObject = (uint64_t{1} << kKindShift) - 1;

  static constexpr Key of(uint8_t kind, uint64_t object, uint64_t offset) {
    return {uint64_t{kind} << kKindShift | object, offset};
  }
  constexpr uint8_t kind() const { return id >> kKindShift; }
  constexpr uint64_t object() const { return id & kMaxObject; }
  constexpr Key at(uint64_t other_offset) const { return {id, other_offset}; }
  constexpr Key successor() const {
    return offset == ~uint64_t{0} ? Key{id + 1, 0} : at(offset + 1);
  }

  friend constexpr bool operator==(const Key&, const Key&) = default;
  friend constexpr auto operator<=>(const Key&, const Key&) = default;
  // The same order without a branch, for searches.
  friend constexpr bool operator<(const Key& a, const Key& b) {
    return (__uint128_t{a.id} << 64 | a.offset) < (__uint128_t{b.id} << 64 | b.offset);
  }
};

// Above every key that is stored.
inline constexpr Key kEndKey{~uint64_t{0}, ~uint64_t{0}};

// From `begin` up to, but not including, `end`.
struct KeyRange {
  Key begin;
  Key end = kEndKey;

  // Every key with the id of `first`, from that one on.
  static constexpr KeyRange from(Key first) { return {first, {first.id + 1, 0}}; }
  constexpr bool contains(Key key) const { return !(key < begin) && key < end; }
};

inline constexpr size_t kMaxKeyBytes = 1 + 2 * kMaxNumberBytes;

template <size_t Capacity>
void encode(Encoder<Capacity>& out, Key key) {
  out.byte(key.kind());
  out.number(key.object());
  out.number(key.offset);
}

inline Key decode_key(Decoder& in) {
  const uint8_t kind = in.byte();
  const uint64_t object = in.number();
  if (object > Key::kMaxObject) in.fail();
  return Key::of(kind, object, in.number());
}

}  // namespace bigdir
