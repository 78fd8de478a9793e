#pragma once

#include "verbs/byte_source.h"
#include "verbs/member.h"

namespace bigdir::verbs {

// Streams the members of a tar or cpio archive that is not compressed, up to its end mark.
Status read_tar_or_cpio(ByteSource& source, MemberSink& sink, Problems& problems);

}  // namespace bigdir::verbs
