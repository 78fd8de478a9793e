#pragma once

#include <map>

#include "engine/writer.h"

namespace bigdir {

// Brings pages of a clone into its parent, and commits the changes that lead to them. One thread
// calls, in the order below. What is not committed is freed.
//
// A segment that is mostly wanted is copied whole, by the host or the service, under a new serial.
// Its pages keep their offsets and checksums. Other pages are written anew.
class Adoption {
 public:
  // `state` is that of `clone`. All three outlive this.
  Adoption(Writer& writer, Backend& clone, const Recovered& state);
  ~Adoption();

  void want(const Pointer& page) { wanted_[page.segment.serial].add(page); }
  Result<uint64_t> count_segments_to_copy() const { return TRY(segments_to_copy()).size(); }
  Status copy_segments();

  // Where the page is in the parent, if its segment was copied.
  std::optional<Pointer> find(const Pointer& page) const;
  Result<Pointer> copy_page(const Pointer& page, Key owner);

  // Runs `change`, whose records take up to `bytes`, and stores all that it did with `pin` in one
  // step. Nothing else may change the volume meanwhile. If it fails once `change` has begun, the
  // volume is read-only, and is found wholly before or wholly after when it is next opened.
  Status commit(Renumbering renumbering, const Pin& pin, uint64_t bytes,
                absl::FunctionRef<Status()> change);

 private:
  struct Wanted {
    uint64_t bytes = 0;
    Pointer last;

    void add(const Pointer& page) {
      bytes += page.length;
      if (page.offset >= last.offset) last = page;
    }
  };

  Result<std::vector<WrittenSegment>> segments_to_copy() const;
  Status copy_together(std::span<const WrittenSegment> segments);
  Status copy_segment(const WrittenSegment& from, SegmentId to);
  Status admit(uint64_t bytes);
  Status hand_over(Renumbering renumbering) REQUIRES(writer_.checkpointer_.mutex);

  Writer& writer_;
  Backend& backend_;
  Backend& clone_;
  const Recovered& state_;
  // Both by the serial in the clone.
  std::map<uint64_t, Wanted> wanted_;
  std::map<uint64_t, WrittenSegment> copies_;
  Stream stream_;
  bool has_stream_failed_ = false;
  std::atomic<bool> copies_remotely_ = true;
};

}  // namespace bigdir
