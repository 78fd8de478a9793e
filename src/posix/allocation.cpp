// fallocate(2).

#include <fcntl.h>

#include <algorithm>

#include "posix/posix_filesystem.h"
#include "posix/rules.h"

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

// Preallocation sets the size and reserves nothing: a store that copies on write could not keep
// the promise.
Status PosixFilesystem::fallocate(Ino ino, int mode, uint64_t offset, uint64_t length) {
  TRY(check_fallocate(mode, offset, length));
  const uint64_t end = offset + length;
  const bool keeps_size = (mode & FALLOC_FL_KEEP_SIZE) != 0;
  const bool clears = (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0;
  return store_->transact([&](Transaction& tx) -> Status {
    Inode file = TRY(regular_file(tx, ino));
    const uint64_t rewritten = clears ? cut_page_bytes(offset) + cut_page_bytes(end) : 0;
    TRY(tx.admit({.bytes = rewritten, .frees_space = clears, .in_place = true}));

    if (clears && offset < file.attr.size) {
      TRY(tx.punch(file, offset, std::min(end, file.attr.size)));
    }

    if (!keeps_size) file.attr.size = std::max(file.attr.size, end);
    mark_modified(file, environment_.now());
    tx.put(file);
    return {};
  });
}

}  // namespace bigdir::posix
