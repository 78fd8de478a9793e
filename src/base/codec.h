#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include "base/check.h"

namespace bigdir {

static_assert(std::endian::native == std::endian::little, "stored integers are little-endian");

inline constexpr size_t kMaxNumberBytes = (64 + 6) / 7;  // The longest varint.

// How many bytes `value` needs as a fixed-width integer.
constexpr size_t width_of(uint64_t value) { return (std::bit_width(value) + 7) / 8; }

// Returns the end of the copy.
inline char* copy_bytes(std::string_view bytes, char* to) {
  size_t size = bytes.size();
  // If g++ knows a bound, it uses a string instruction that is slow to start, and not memcpy.
  asm("" : "+r"(size));
  return std::copy_n(bytes.data(), size, to);
}

// Builds a short record on the stack. Going past the capacity is a bug.
template <size_t Capacity>
class Encoder {
 public:
  void byte(uint8_t value) {
    CHECK(size_ < Capacity);
    buffer_[size_++] = static_cast<char>(value);
  }

  // A varint (LEB128): seven bits per byte, lowest first, with a continuation bit on top.
  void number(uint64_t value) {
    CHECK(size_ <= Capacity);
    size_t size = size_;
    for (; value >= 0x80; value >>= 7) buffer_[size++] = static_cast<char>(value | 0x80);
    buffer_[size] = static_cast<char>(value);
    size_ = size + 1;
  }

  // A zigzag varint.
  void signed_number(int64_t value) {
    number((static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63));
  }

  void fixed(uint64_t value, size_t width) {
    CHECK(size_ <= Capacity);
    std::memcpy(&buffer_[size_], &value, sizeof value);
    size_ += width;
  }

  void bytes(std::string_view value) {
    CHECK(size_ + value.size() <= Capacity);
    copy_bytes(value, &buffer_[size_]);
    size_ += value.size();
  }

  size_t size() const { return size_; }
  std::string_view view() const { return {buffer_.data(), size_}; }

 private:
  size_t size_ = 0;
  std::array<char, Capacity + kMaxNumberBytes> buffer_;
};

// Reads what an Encoder wrote, from untrusted bytes. After an error every call returns zero or an
// empty view, so it is enough to check `ok` or `done` at the end.
class Decoder {
 public:
  explicit Decoder(std::string_view input) : input_(input) {}

  uint8_t byte() {
    const std::string_view one = bytes(1);
    return one.empty() ? 0 : static_cast<uint8_t>(one[0]);
  }

  template <class T = uint64_t>
  [[gnu::always_inline]] T number() {
    uint64_t value = 0;
    if (!input_.empty() && static_cast<uint8_t>(input_[0]) < 0x80) {
      value = static_cast<uint8_t>(input_[0]);
      input_.remove_prefix(1);
      return static_cast<T>(value);
    }
    const size_t length = parse_number(input_, value);
    if (length == 0 || value > std::numeric_limits<T>::max()) return fail(), 0;
    input_.remove_prefix(length);
    return static_cast<T>(value);
  }

  int64_t signed_number() {
    const uint64_t value = number();
    return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
  }

  uint64_t fixed(size_t width) {
    uint64_t value = 0;
    if (input_.size() >= sizeof value && width <= sizeof value) {
      // Loading a whole word and masking it is much faster than copying `width` bytes.
      std::memcpy(&value, bytes(width).data(), sizeof value);
      return width == sizeof value ? value : value & ((uint64_t{1} << 8 * width) - 1);
    }
    for (int shift = 0; const uint8_t next : bytes(width)) {
      value |= uint64_t{next} << std::exchange(shift, shift + 8);
    }
    return value;
  }

  std::string_view bytes(uint64_t count) {
    if (count > input_.size()) {
      fail();
      return {};
    }
    const std::string_view taken(input_.data(), count);
    input_.remove_prefix(count);
    return taken;
  }

  std::string_view rest() { return bytes(input_.size()); }
  size_t remaining() const { return input_.size(); }

  void fail() {
    ok_ = false;
    input_ = {};
  }
  bool ok() const { return ok_; }
  // Whether all of the input was read, without an error.
  bool done() const { return ok_ && input_.empty(); }

 private:
  // Returns its length, or zero.
  static size_t parse_number(std::string_view input, uint64_t& value) {
    if (uint64_t word = 0; input.size() >= sizeof word) {
      // Without a branch for each byte: cut the word after the last, and close up the gaps.
      std::memcpy(&word, input.data(), sizeof word);
      if (const uint64_t ends = ~word & 0x8080808080808080; ends != 0) {
        word &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7f;
        word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
        word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
        value = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
        return std::countr_zero(ends) / 8 + 1;
      }
    }
    for (size_t i = 0; i < input.size() && i < kMaxNumberBytes; ++i) {
      const auto next = static_cast<uint8_t>(input[i]);
      value |= uint64_t{next & 0x7fU} << (7 * i);
      if (next < 0x80) return i + 1;
    }
    return 0;
  }

  std::string_view input_;
  bool ok_ = true;
};

}  // namespace bigdir
