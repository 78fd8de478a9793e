#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/segment/block.h"
#include "engine/segment/slot_pool.h"

namespace bigdir {

// Packs blocks into segments, in order. Blocks that will die together belong in one stream.
// One thread at a time. After an error it must not be used again.
class Stream {
 public:
  Stream(Backend& backend, SlotPool& slots, Codec codec);

  // The block can be read after the next flush.
  Result<Pointer> append(const Block& block);
  // Hands everything to the backend, so that a sync makes it durable.
  Status flush();
  // Flushes, and leaves the rest of the present segment unused.
  Status seal();

  // The segment that the next block will probably go to.
  std::optional<SegmentId> open_segment() const { return segment_; }
  // The segments written to since the last call.
  std::vector<WrittenSegment> take_written_segments() {
    return std::exchange(written_segments_, {});
  }

 private:
  Status write(uint64_t bytes);
  Status pad_and_write();

  Backend& backend_;
  SlotPool& slots_;
  const Codec codec_;
  std::optional<SegmentId> segment_;
  uint64_t written_ = 0;  // Of the open segment. `buffer_` follows.
  std::string buffer_;
  Key last_owner_;
  uint64_t wanted_blocks_ = 0;  // In the buffer, and likely to be read soon.
  std::vector<WrittenSegment> written_segments_;
};

}  // namespace bigdir
