#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace bigdir::ops {

// The checksum of cpio's "crc" format, which libarchive neither verifies nor writes. The format is
// "newc" with another magic number, and with the sum of a file's bytes in the header's last field.
struct CpioSum {
  static constexpr std::string_view kMagic = "070702";
  static constexpr size_t kFieldOffset = 102;
  static constexpr size_t kFieldBytes = 8;

  // Nothing unless `bytes` start with a header of this format.
  static std::optional<uint32_t> in_header(std::string_view bytes) {
    if (!bytes.starts_with(kMagic) || bytes.size() < kFieldOffset + kFieldBytes)
      return std::nullopt;
    uint32_t sum = 0;
    std::from_chars(&bytes[kFieldOffset], &bytes[kFieldOffset] + kFieldBytes, sum, 16);
    return sum;
  }

  void add(std::string_view bytes) {
    uint32_t sum = value;
    for (const unsigned char byte : bytes) sum += byte;
    value = sum;
  }

  uint32_t value = 0;
};

}  // namespace bigdir::ops
