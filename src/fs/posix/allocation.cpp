// fallocate(2).

#include <fcntl.h>

#include <algorithm>

#include "base/interrupt.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

Status check_fallocate(int mode, uint64_t offset, uint64_t length) {
  if (length == 0 || length > kMaxFileBytes || offset > kMaxFileBytes) return Error(EINVAL);
  const int action = mode & ~FALLOC_FL_KEEP_SIZE;
  if (action != 0 && action != FALLOC_FL_ZERO_RANGE &&
      mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) {
    return Error(EOPNOTSUPP);
  }
  if (length > kMaxFileBytes - offset) return Error(EFBIG);
  return {};
}

}  // namespace

Status PosixFilesystem::fallocate(const Caller& caller, Ino ino, int mode, uint64_t offset,
                                  uint64_t length) {
  TRY(check_fallocate(mode, offset, length));
  const uint64_t end = offset + length;
  if ((mode & FALLOC_FL_PUNCH_HOLE) != 0) {
    const Demand demand{.bytes = cut_page_bytes(offset) + cut_page_bytes(end), .frees_space = true};
    return change_contents(caller, ino, {}, demand, WriteMode::kPlain,
                           [&](Mutator& store, Inode& file) {
                             if (offset >= file.attr.size) return Status();
                             return store.punch(file, offset, std::min(end, file.attr.size));
                           });
  }

  const Attr attr =
      TRY(store().view([&](ReadTransaction& tx) { return regular_file(tx, ino); })).attr;
  // Space is reserved by storing pages, and a file has none beyond its end.
  if ((mode & FALLOC_FL_KEEP_SIZE) != 0 && end > attr.size) return Error(EOPNOTSUPP);
  // What is sure to fail should not first fill the store.
  const uint64_t lacking = length - std::min(length, attr.blocks * S_BLKSIZE);
  if (lacking > kMaxAllocationBytes && !store().read_only() &&
      lacking > TRY(usage_at(ino)).free_bytes) {
    return Error(lacking > TRY(usage()).free_bytes ? ENOSPC : EDQUOT);
  }

  for (uint64_t stop = 0; offset < end; offset = stop) {
    TRY(check_interrupt());
    stop = std::min(end, offset - offset % kPageBytes + kMaxAllocationBytes);
    const Demand demand{.bytes = stop - offset + kPageBytes, .in_place = true};
    TRY(change_contents(caller, ino, {offset, stop - offset}, demand, WriteMode::kPlain,
                        [&](Mutator& store, Inode& file) {
                          return store.allocate(file, offset, stop,
                                                (mode & FALLOC_FL_ZERO_RANGE) != 0);
                        }));
  }
  return {};
}

}  // namespace bigdir::posix
