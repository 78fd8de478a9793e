#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "engine/segment/block.h"

// Reading a whole segment, without the pointers that lead into it.

namespace bigdir {

// Sectors that are gone for good read as zeros.
Result<std::string> read_segment(Backend& backend, const WrittenSegment& written);

// How many slots a volume file reaches into.
Result<uint32_t> count_slots(Backend& backend);

// Visits the blocks of a segment in order. After damage it finds the next that is whole.
Status for_each_block(std::string_view segment, absl::FunctionRef<Status(const Candidate&)> visit);

}  // namespace bigdir
