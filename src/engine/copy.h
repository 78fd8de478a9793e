#pragma once

#include "engine/recovery.h"

namespace bigdir {

// Copies the committed state, with its snapshots, to a backend that was just created. Segments go
// as they are, every block in use is verified, and the superblock goes last.
// The copy of a clone is a new volume, which needs no parent. Errors name the side that failed.
Status copy_volume(Backend& from, Backend& to, Environment& environment);

// Brings a copy up to date by sending the bytes that it lacks. It is the earlier state until it is
// the new one. EINVAL unless it is unchanged, and a state that `from` has had.
Status update_copy(Backend& from, Backend& to, Environment& environment);

// Whether it is still the state that it was copied from.
bool is_unchanged_copy(const Superblock& superblock);

// The steps that those two share.
Result<Recovered> recover_to_copy(EngineContext& context);
// For a last segment that is not copied. A file that ends before it would pass for truncated.
Status end_file_with(Backend& file, uint32_t slot, const Segment& segment);
Superblock superblock_for_copy(Superblock original, const Backend& from, const Backend& to,
                               Environment& environment);
Status for_each_logged_page(EngineContext& context,
                            absl::FunctionRef<Status(const Pointer&)> visit);

}  // namespace bigdir
