#pragma once

#include <absl/container/btree_map.h>

#include "engine/recovery.h"

namespace bigdir::check {

// Finds blocks that no pointer leads to any more, by reading whole segments. Each block names its
// owner, but only its pointer had its checksum, so what is found here is not verified.
class Search {
 public:
  // The pointer has the checksum of the block as it was found.
  using Visitor = absl::FunctionRef<Status(const Pointer&, const Block&)>;

  Search(Backend& backend, const Recovered& recovered) : backend_(backend), recovered_(recovered) {}

  // Visits the blocks of the last checkpoint's segments, dead ones too, oldest first.
  Status for_each(BlockKind kind, Visitor visit);

  // The leaves that may be those of the last checkpoint, by their first keys. A leaf that is live
  // overlaps none that is newer, so all of those are among them. So is a dead one whose records
  // were all deleted.
  struct FoundLeaf {
    Pointer pointer;
    Key last;
  };
  using Leaves = absl::btree_map<Key, FoundLeaf>;
  Result<Leaves> find_leaves();

  // The records of the log before and after the damage in it.
  Result<std::string> piece_log_together();

 private:
  Status visit_segments(std::span<const WrittenSegment> segments, BlockKind kind, Visitor visit);
  // For a file: every slot, with the serial that the usage table has for it or that a pointer
  // proves.
  Result<std::vector<WrittenSegment>> every_slot();
  Status guess_serials(std::vector<WrittenSegment>& slots);

  Backend& backend_;
  const Recovered& recovered_;
};

}  // namespace bigdir::check
