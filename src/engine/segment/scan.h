#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "engine/segment/block.h"

// Finding blocks by reading whole segments, without the pointers to them.

namespace bigdir {

// Rejects headers that the writer never makes. The stricter it is, the less often a scan that is
// resynchronising after damage takes other bytes for a header.
using BlockFilter = bool (*)(const ScannedBlock&);
using ScanVisitor = absl::FunctionRef<Status(const ScannedBlock&)>;

// Visits the blocks of a segment in order. After damage it resumes at the next intact block.
Status for_each_block(std::string_view segment, const Cipher* cipher, BlockFilter is_valid,
                      ScanVisitor visit);
// The same, from storage. Bad sectors read as zeros.
Status scan_segment(Backend& backend, const WrittenSegment& written, BlockFilter is_valid,
                    ScanVisitor visit);

// Every slot of a volume file, at its full length and without a serial.
Result<std::vector<WrittenSegment>> list_slots(Backend& backend);

}  // namespace bigdir
