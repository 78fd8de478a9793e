#pragma once

#include "verbs/archive.h"
#include "verbs/archive_input.h"

namespace bigdir::verbs {

// Streams the members of a zip. False if `file` does not end as one.
Result<bool> read_zip(const StoredArchive& file, ArchiveReading& reading, MemberSink& sink,
                      Problems& problems);

}  // namespace bigdir::verbs
