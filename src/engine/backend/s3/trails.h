#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

namespace bigdir::s3 {

// A byte of a volume. Segments are written in the order of their serials.
struct Spot {
  uint64_t serial = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const Spot&, const Spot&) = default;
};

// Picks out, from reads that arrive mixed, those that move forward through the volume. A listing
// makes two such trails, through entries and inodes, and reading the files makes two more.
class Trails {
 public:
  using SizeOf = absl::FunctionRef<std::optional<uint64_t>(uint64_t serial)>;

  explicit Trails(uint64_t max_window_bytes) : max_window_bytes_(max_window_bytes) {}

  // Hears of a read. Returns how many bytes beyond it are worth having by now, which grows with the
  // trail, or zero if there is no news.
  uint64_t window_after(Spot start, uint64_t length, SizeOf size_of);

 private:
  struct Trail {
    Spot end;
    uint64_t walked_bytes = 0;
    uint64_t next_look = 0;  // The offset from which the window is worth filling again.
    uint64_t last_used = 0;
  };

  Trail* continued_by(Spot start, SizeOf size_of);

  const uint64_t max_window_bytes_;
  std::array<Trail, 64> trails_;
  uint64_t reads_ = 0;
};

}  // namespace bigdir::s3
