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

Status PosixFilesystem::fallocate(Ino ino, int mode, uint64_t offset, uint64_t length) {
  TRY(check_fallocate(mode, offset, length));
  const uint64_t end = offset + length;
  if ((mode & FALLOC_FL_PUNCH_HOLE) != 0) return punch_hole(ino, offset, end);

  const Attr attr =
      TRY(store_->view([&](ReadTransaction& tx) { return regular_file(tx, ino); })).attr;
  // Space is reserved by storing pages, and a file has none beyond its end.
  if ((mode & FALLOC_FL_KEEP_SIZE) != 0 && end > attr.size) return Error(EOPNOTSUPP);
  // What is sure to fail should not first fill the store.
  const uint64_t lacking = length - std::min(length, attr.blocks * 512);
  if (lacking > kMaxAllocationBytes && !store_->read_only() &&
      lacking > TRY(store_->usage()).free_bytes) {
    return Error(ENOSPC);
  }

  for (uint64_t stop = 0; offset < end; offset = stop) {
    TRY(check_interrupt());
    stop = std::min(end, offset - offset % kPageBytes + kMaxAllocationBytes);
    TRY(store_->update([&](WriteTransaction& tx) -> Status {
      Inode file = TRY(regular_file(tx, ino));
      Mutator& changes = *TRY(tx.admit({.bytes = stop - offset + kPageBytes, .in_place = true}));

      TRY(changes.allocate(file, offset, stop, (mode & FALLOC_FL_ZERO_RANGE) != 0));

      mark_modified(file, environment_.now());
      changes.put(file);
      return {};
    }));
  }
  return {};
}

Status PosixFilesystem::punch_hole(Ino ino, uint64_t offset, uint64_t end) {
  return store_->update([&](WriteTransaction& tx) -> Status {
    Inode file = TRY(regular_file(tx, ino));
    Mutator& changes = *TRY(
        tx.admit({.bytes = cut_page_bytes(offset) + cut_page_bytes(end), .frees_space = true}));

    if (offset < file.attr.size) TRY(changes.punch(file, offset, std::min(end, file.attr.size)));

    mark_modified(file, environment_.now());
    changes.put(file);
    return {};
  });
}

}  // namespace bigdir::posix
