#include "engine/backend/s3/stream_detector.h"

#include <algorithm>

namespace bigdir::s3 {
namespace {

// A stream may skip up to a chunk, which costs about one GET: dead blocks, or those of another
// kind.
constexpr uint64_t kMinGapBytes = kMinChunkBytes;
constexpr uint64_t kMaxGapBytes = kMaxChunkBytes;

// A shorter run predicts nothing.
constexpr uint64_t kMinStreamBytes = 8 * kKiB;
constexpr uint64_t kFirstWindowBytes = 4 * kMinChunkBytes;

}  // namespace

StreamDetector::Stream* StreamDetector::continued_by(VolumeOffset start, SizeOf size_of) {
  Stream* nearest = nullptr;
  for (Stream& stream : streams_) {
    if (start < stream.end || stream.end.serial == 0 || (nearest && stream.end < nearest->end))
      continue;
    const uint64_t gap = std::clamp(stream.read_bytes, kMinGapBytes, kMaxGapBytes);
    const bool continues =
        start.serial == stream.end.serial
            ? start.offset - stream.end.offset <= gap
            : start.serial - stream.end.serial <= kMaxGapSegments && start.offset <= gap &&
                  size_of(stream.end.serial).value_or(UINT64_MAX) <= stream.end.offset + gap;
    if (continues) nearest = &stream;
  }
  return nearest;
}

uint64_t StreamDetector::window_after(VolumeOffset start, uint64_t length, SizeOf size_of) {
  const VolumeOffset end{start.serial, start.offset + length};
  Stream* stream = continued_by(start, size_of);
  if (stream == nullptr) {
    *std::ranges::min_element(streams_, {}, &Stream::last_used) = {.end = end,
                                                                   .last_used = ++reads_};
    return 0;
  }
  if (stream->end.serial != end.serial) stream->next_refill = 0;
  stream->end = end;
  stream->read_bytes += length;
  stream->last_used = ++reads_;
  if (stream->read_bytes < kMinStreamBytes || end.offset < stream->next_refill) return 0;
  const uint64_t window =
      std::min(std::max(4 * stream->read_bytes, kFirstWindowBytes), max_window_bytes_);
  stream->next_refill = end.offset + std::min(window / 8, kFirstWindowBytes);
  return window;
}

}  // namespace bigdir::s3
