#include "engine/backend/s3/trails.h"

#include <algorithm>

#include "base/units.h"

namespace bigdir::s3 {
namespace {

// What a trail may step over: dead blocks, and those of another kind.
constexpr uint64_t kShortStepBytes = 32 * kKiB;
constexpr uint64_t kLongStepBytes = 2 * kMiB;
// Segments of log and of nodes lie between those of data.
constexpr uint64_t kLongestLeapSerials = 16;
// Less is no sign of more to come.
constexpr uint64_t kShortestTrailBytes = 8 * kKiB;
constexpr uint64_t kFirstWindowBytes = 128 * kKiB;

}  // namespace

Trails::Trail* Trails::continued_by(Spot start, SizeOf size_of) {
  Trail* nearest = nullptr;
  for (Trail& trail : trails_) {
    if (start < trail.end || trail.end.serial == 0 || (nearest && trail.end < nearest->end))
      continue;
    const uint64_t step = std::clamp(trail.walked_bytes, kShortStepBytes, kLongStepBytes);
    const bool continues =
        start.serial == trail.end.serial
            ? start.offset - trail.end.offset <= step
            : start.serial - trail.end.serial <= kLongestLeapSerials && start.offset <= step &&
                  size_of(trail.end.serial).value_or(UINT64_MAX) <= trail.end.offset + step;
    if (continues) nearest = &trail;
  }
  return nearest;
}

uint64_t Trails::window_after(Spot start, uint64_t length, SizeOf size_of) {
  const Spot end{start.serial, start.offset + length};
  Trail* trail = continued_by(start, size_of);
  if (trail == nullptr) {
    *std::ranges::min_element(trails_, {}, &Trail::last_used) = {.end = end, .last_used = ++reads_};
    return 0;
  }
  if (trail->end.serial != end.serial) trail->next_look = 0;
  trail->end = end;
  trail->walked_bytes += length;
  trail->last_used = ++reads_;
  if (trail->walked_bytes < kShortestTrailBytes || end.offset < trail->next_look) return 0;
  const uint64_t window =
      std::min(std::max(4 * trail->walked_bytes, kFirstWindowBytes), max_window_bytes_);
  trail->next_look = end.offset + std::min(window / 8, kFirstWindowBytes);
  return window;
}

}  // namespace bigdir::s3
