#pragma once

#include "ops/archive/archive.h"
#include "ops/archive/archive_input.h"

namespace bigdir::ops {

// Streams the members of an uncompressed tar or cpio archive, up to its end-of-archive marker.
Status read_tar_or_cpio(ByteSource& source, MemberSink& sink, Problems& problems);

// Streams the members of a zip. False if `file` is not a zip.
Result<bool> read_zip(const SeekableArchive& file, ArchiveRead& reading, MemberSink& sink,
                      Problems& problems);

}  // namespace bigdir::ops
