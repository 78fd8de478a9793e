#pragma once

#include "ops/archive/archive.h"
#include "ops/archive/archive_input.h"

namespace bigdir::ops {

// Streams the members of a zip. False if `file` is not a zip.
Result<bool> read_zip(const SeekableArchive& file, ArchiveRead& reading, MemberSink& sink,
                      Problems& problems);

}  // namespace bigdir::ops
