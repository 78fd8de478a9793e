// The bytes of files and of symbolic links.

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

Result<std::string> PosixFilesystem::read_link(Ino ino) {
  return transact<std::string>([&](Transaction& tx) -> Result<std::string> {
    const Inode symlink = TRY(tx.inode(ino));
    if (!S_ISLNK(symlink.attr.mode)) return Error(EINVAL);
    std::string target = TRY(tx.property(symlink, Property::kSymlinkTarget));
    if (target.empty() || target.size() > kMaxSymlinkBytes) {
      return Error(EIO, "a symbolic link is damaged");
    }
    return target;
  });
}

Result<size_t> PosixFilesystem::read(Ino ino, uint64_t offset, std::span<char> into) {
  return transact<size_t>([&](Transaction& tx) -> Result<size_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size || into.empty()) return 0;
    const size_t length = std::min<uint64_t>(into.size(), file.attr.size - offset);
    TRY(tx.read(file, offset, into.first(length)));
    return length;
  });
}

Result<size_t> PosixFilesystem::write(Ino ino, uint64_t offset, std::string_view bytes) {
  return transact<size_t>([&](Transaction& tx) -> Result<size_t> {
    Inode file = TRY(regular_file(tx, ino));
    if (bytes.empty()) return 0;
    if (offset >= kMaxFileBytes) return Error(EFBIG);
    const std::string_view fitting = bytes.substr(0, kMaxFileBytes - offset);
    TRY(tx.admit({.bytes = fitting.size(), .in_place = true}));

    TRY(tx.write(file, offset, fitting));

    mark_modified(file, environment_.now());
    tx.put(file);
    return fitting.size();
  });
}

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

Result<uint64_t> PosixFilesystem::seek(Ino ino, uint64_t offset, Seek what) {
  return transact<uint64_t>([&](Transaction& tx) -> Result<uint64_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size) return Error(ENXIO);
    const uint64_t found = TRY(tx.seek(file, offset, what));
    if (what == Seek::kData && found >= file.attr.size) return Error(ENXIO);
    return found;
  });
}

}  // namespace bigdir::posix
