#pragma once

#include "ops/archive/byte_source.h"
#include "ops/bulk/member.h"

namespace bigdir::ops {

// Streams the members of an uncompressed tar or cpio archive, up to its end-of-archive marker.
Status read_tar_or_cpio(ByteSource& source, MemberSink& sink, Problems& problems);

}  // namespace bigdir::ops
