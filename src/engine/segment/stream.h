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
  // The same for a block that is in its stored form already. `is_wanted` if it may be read soon.
  Result<Pointer> append_stored(std::string_view stored, bool is_wanted = false);
  // Appends that form to `out`.
  void encode(const Block& block, std::string& out) const {
    encode_block(block, codec_, cipher_, out);
  }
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
  // Finds a place for the block at the end of the buffer, from `start` on.
  Result<Pointer> place(size_t start, bool is_wanted);
  Status write(uint64_t bytes);
  Status pad_and_write();

  Backend& backend_;
  SlotPool& slots_;
  const Codec codec_;
  Cipher* const cipher_;
  std::optional<SegmentId> segment_;
  uint64_t written_ = 0;  // Of the open segment. `buffer_` follows.
  std::string buffer_;
  Key last_owner_;
  uint64_t wanted_blocks_ = 0;  // In the buffer, and likely to be read soon.
  std::vector<WrittenSegment> written_segments_;
};

// Where metadata goes: to one stream, and once more to `twins` if there is one.
struct Mirror {
  Stream& first;
  Stream* twins = nullptr;

  Result<Pointer> append(const Block& block) const;
  Status flush() const;
  Status seal() const;
};

}  // namespace bigdir
