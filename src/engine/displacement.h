#pragma once

#include <memory>

#include "engine/backend/forwarding_backend.h"
#include "engine/usage_table.h"

namespace bigdir {

// Finds the segments of a file where a Displacement has put them.
class DisplacedBackend : public ForwardingBackend {
 public:
  DisplacedBackend(Backend& file, const Displacement& displacement)
      : ForwardingBackend(file), displacement_(displacement) {}

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    return inner().read(displacement_.place_of(segment), offset, into);
  }
  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    return inner().write(displacement_.place_of(segment), offset, bytes);
  }

 private:
  const Displacement displacement_;
};

// Copies the bytes of a segment from `begin` up to `end`, as whole sectors.
Status copy_sectors(Backend& from, Backend& to, SegmentId segment, uint64_t begin, uint64_t end);

// EBUSY names one that is in use.
Status pin_snapshots(Backend& backend, const UsageTable& usage_table, PinMode mode);

// Moves any displaced segments to their own slots, and frees what the superblock does not need.
Status settle(Backend& file, Environment& environment);

// Whoever opens a file calls this, since an update of it may have been cut short. A writer finishes
// that, and a reader becomes a `file_reader`.
Result<std::unique_ptr<Backend>> allow_for_displacement(std::unique_ptr<Backend> file,
                                                        OpenMode mode, Environment& environment);

}  // namespace bigdir
