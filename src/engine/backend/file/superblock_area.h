#pragma once

#include <string>

#include "engine/backend/file/disk.h"

namespace bigdir {

// What the start of a volume file holds. Its layout is the same in every version of the format.
struct SuperblockRecord {
  uint64_t sequence = 0;
  uint64_t segment_bytes = 0;
  std::string superblock;
  uint64_t damaged_copies = 0;  // Of any record, as found by reading.
};

// The intact record with the highest sequence. A `direct` read goes past the caches of a share.
Result<SuperblockRecord> read_superblock_record(Disk& disk, bool direct = false);

// Writes two copies, over those of the record before the last. A torn write thus leaves the last
// record whole, and damage to one copy cannot pass for a torn write. A third copy lies far from
// them. It does not sync.
Status write_superblock_record(Disk& disk, const SuperblockRecord& record);

}  // namespace bigdir
