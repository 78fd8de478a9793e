#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "base/units.h"

namespace bigdir::s3 {

// A GET of this size costs hardly more than the smallest.
inline constexpr uint64_t kMinChunkBytes = 32 * kKiB;
// Beyond this, several GETs at once are quicker than one.
inline constexpr uint64_t kMaxChunkBytes = 2 * kMiB;
// Segments of log and of nodes lie between those of data, and a stream skips them.
inline constexpr uint64_t kMaxGapSegments = 16;

// A byte of a volume. Segments are written in the order of their serials.
struct VolumeOffset {
  uint64_t serial = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const VolumeOffset&, const VolumeOffset&) = default;
};

// Detects sequential streams among interleaved reads. A listing makes two, through entries and
// inodes, and reading the files makes two more.
class StreamDetector {
 public:
  using SizeOf = absl::FunctionRef<std::optional<uint64_t>(uint64_t serial)>;

  explicit StreamDetector(uint64_t max_window_bytes) : max_window_bytes_(max_window_bytes) {}

  // Records a read. Returns the read-ahead window beyond it, which grows with the stream, or zero
  // if there is nothing new to prefetch.
  uint64_t window_after(VolumeOffset start, uint64_t length, SizeOf size_of);

 private:
  struct Stream {
    VolumeOffset end;
    uint64_t read_bytes = 0;
    uint64_t next_refill = 0;  // The offset from which the window is worth filling again.
    uint64_t last_used = 0;
  };

  Stream* continued_by(VolumeOffset start, SizeOf size_of);

  const uint64_t max_window_bytes_;
  std::array<Stream, 64> streams_;
  uint64_t reads_ = 0;
};

}  // namespace bigdir::s3
