#pragma once

#include "ops/archive/byte_source.h"
#include "ops/bulk/member.h"

namespace bigdir::ops {

// Streams the members of a tar or cpio archive that is not compressed, up to its end mark.
Status read_tar_or_cpio(ByteSource& source, MemberSink& sink, Problems& problems);

}  // namespace bigdir::ops
