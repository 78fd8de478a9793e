#pragma once

#include "fs/filesystem.h"

namespace bigdir::test {

// A hash of all that can be seen in a filesystem with xattrs on, except the order of listings.
// It reaches each file by a lookup of its listed name, so it also fails if an index misses one.
Result<uint64_t> digest_of(Filesystem& fs);

}  // namespace bigdir::test
