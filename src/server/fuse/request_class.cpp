#include "server/fuse/request_class.h"

#include <fcntl.h>
#include <linux/fuse.h>

#include <algorithm>

namespace bigdir::fuse {

RequestClass class_of(const Buffer& request) {
  if (request.is_large()) return RequestClass::kLargeWrites;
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
      return RequestClass::kLookups;
    case FUSE_READDIR:
    case FUSE_READDIRPLUS:
    case FUSE_LSEEK:
      return RequestClass::kListings;
    case FUSE_READ:
      return body_of<fuse_read_in>(request).size > kMaxSmallBufferBytes ? RequestClass::kLargeReads
                                                                        : RequestClass::kSmallReads;
    case FUSE_WRITE:
      return RequestClass::kSmallWrites;
    case FUSE_COPY_FILE_RANGE:
      return RequestClass::kCopies;
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
      return RequestClass::kSyncs;
    case FUSE_SETLKW:
      return body_of<fuse_lk_in>(request).lk.type == F_UNLCK ? RequestClass::kChanges
                                                             : RequestClass::kLockWaits;
    default:
      return RequestClass::kChanges;
  }
}

// A class that is full of maximal requests takes about 1/32 of the memory.
unsigned concurrency_limit(RequestClass request_class, uint64_t memory_bytes) {
  const uint64_t small = std::clamp<uint64_t>(memory_bytes / 32 / kMaxSmallBufferBytes, 16, 128);
  const uint64_t large = std::clamp<uint64_t>(memory_bytes / 32 / kMaxTransferBytes, 2, 64);
  switch (request_class) {
    case RequestClass::kLookups:
      return 4 * small;
    case RequestClass::kLargeReads:
    case RequestClass::kCopies:
      return large;
    case RequestClass::kLargeWrites:
      return 2 * large;  // Queuing one copies it to the spill file and back.
    default:
      return small;
  }
}

}  // namespace bigdir::fuse
