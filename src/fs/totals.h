#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace bigdir {

// What a tree holds. The sums wrap, so the same type serves for a difference.
struct Totals {
  uint64_t apparent_bytes = 0;
  uint64_t blocks = 0;  // Of 512 bytes.
  uint64_t files = 0;   // All that is no directory.
  uint64_t directories = 0;
  uint64_t further_names = 0;  // Hard links. A file counts under only one of its names.

  uint64_t bytes() const { return blocks * 512; }
  uint64_t inodes() const { return files + directories; }

  Totals& operator+=(const Totals& other) {
    apparent_bytes += other.apparent_bytes;
    blocks += other.blocks;
    files += other.files;
    directories += other.directories;
    further_names += other.further_names;
    return *this;
  }
  Totals operator-() const {
    return {-apparent_bytes, -blocks, -files, -directories, -further_names};
  }
  friend bool operator==(const Totals&, const Totals&) = default;
};

// A directory shows its totals as extended attributes with this prefix, which are never listed.
inline constexpr std::string_view kTotalsXattrPrefix = "bigdir.";

// The most that may lie below a directory.
struct Quota {
  static constexpr uint64_t kNoLimit = UINT64_MAX;

  uint64_t bytes = kNoLimit;
  uint64_t inodes = kNoLimit;

  friend bool operator==(const Quota&, const Quota&) = default;
};

// A limit that is not given stays as it is.
struct QuotaChange {
  std::optional<uint64_t> bytes;
  std::optional<uint64_t> inodes;
};

struct QuotaReport {
  std::string path;  // From the directory that was asked about.
  Quota quota;
  uint64_t used_bytes = 0;
  uint64_t used_inodes = 0;
};

}  // namespace bigdir
