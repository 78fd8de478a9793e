#pragma once

#include "ops/archive/archive.h"
#include "ops/archive/archive_input.h"

namespace bigdir::ops {

// Streams the members of a zip. False if `file` does not end as one.
Result<bool> read_zip(const StoredArchive& file, ArchiveReading& reading, MemberSink& sink,
                      Problems& problems);

}  // namespace bigdir::ops
