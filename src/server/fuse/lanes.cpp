#include "server/fuse/lanes.h"

#include <fcntl.h>
#include <linux/fuse.h>

#include <algorithm>

namespace bigdir::fuse {

Lane lane_of(const Buffer& request) {
  if (request.is_large()) return Lane::kLargeWrites;
  switch (header_of(request).opcode) {
    case FUSE_LOOKUP:
    case FUSE_GETATTR:
    case FUSE_ACCESS:
    case FUSE_READLINK:
    case FUSE_GETXATTR:
    case FUSE_LISTXATTR:
    case FUSE_STATFS:
    case FUSE_OPEN:
    case FUSE_OPENDIR:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
      return Lane::kLookups;
    case FUSE_READDIR:
    case FUSE_READDIRPLUS:
    case FUSE_LSEEK:
      return Lane::kListings;
    case FUSE_READ:
      return body_of<fuse_read_in>(request).size > kMaxSmallBufferBytes ? Lane::kLargeReads
                                                                        : Lane::kSmallReads;
    case FUSE_WRITE:
      return Lane::kSmallWrites;
    case FUSE_COPY_FILE_RANGE:
      return Lane::kCopies;
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
      return Lane::kSyncs;
    case FUSE_SETLKW:
      return body_of<fuse_lk_in>(request).lk.type == F_UNLCK ? Lane::kChanges : Lane::kLockWaits;
    default:
      return Lane::kChanges;
  }
}

// Each lane gets about a thirty-second of the memory, if every request in it is as large as can be.
unsigned width_of(Lane lane, uint64_t memory_bytes) {
  const uint64_t small = std::clamp<uint64_t>(memory_bytes / 32 / kMaxSmallBufferBytes, 16, 128);
  const uint64_t large = std::clamp<uint64_t>(memory_bytes / 32 / kMaxTransferBytes, 2, 64);
  switch (lane) {
    case Lane::kLookups:
      return 4 * small;
    case Lane::kLargeReads:
    case Lane::kCopies:
      return large;
    case Lane::kLargeWrites:
      return 2 * large;  // To queue one costs two more copies of it.
    default:
      return small;
  }
}

}  // namespace bigdir::fuse
