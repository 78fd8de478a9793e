#pragma once

#include <string>

#include "fs/source/source.h"
#include "fs/volume/clone/merge_report.h"

// Clones of volumes in files and buckets, as docs/manual/clones.md describes them. Each of these
// works beside the volume's writer, heeds `check_interrupt`, and may start threads.

namespace bigdir {

// From `options.snapshot`, or else from the present.
Status clone_volume(const Source& volume, const Source& clone, const SourceOptions& options);

// Conflicts are no error: the report then says that nothing was applied.
Result<MergeReport> merge_clone(const Source& clone, const Source& volume,
                                const SourceOptions& options, MergeOptions how);
// "1 conflict: /a", with the first few paths.
std::string describe_conflicts(const MergeReport& report);

// `clone` is its location, or the ID that `info` shows. It is deleted, if it is still there.
Status release_clone(const Source& volume, const std::string& clone, const SourceOptions& options);

// A new place for the clone that `-o branch` makes, beside the volume.
std::string new_branch_location(const Source& volume);
bool is_branch_location(const Source& source);

}  // namespace bigdir
