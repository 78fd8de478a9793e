#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string_view>

#include "base/result.h"
#include "fs/types.h"

namespace bigdir {

// Whom a byte-range lock belongs to: a process, or an open file description.
enum class LockOwner : uint64_t {};

enum class LockType : uint8_t { kNone, kShared, kExclusive };

struct RangeLock {
  LockType type = LockType::kNone;
  uint64_t start = 0;
  uint64_t length = 0;  // Zero reaches to any end that the file may come to have.

  friend bool operator==(const RangeLock&, const RangeLock&) = default;
};

// Asked each time that a lock turns out to be taken. False ends the attempt with EAGAIN.
using KeepWaiting = absl::FunctionRef<bool()>;

// What becomes of the pages that the kernel has cached of a file, when the file is opened.
enum class PagePolicy : uint8_t { kKeep, kDrop, kBypass };

// An open file of a proxy. Any thread may call. Destroying it closes the file and releases the
// locks taken through it, without waiting; do that before closing the filesystem.
class OpenFile {
 public:
  virtual ~OpenFile() = default;

  virtual PagePolicy page_policy() const = 0;

  virtual Result<size_t> read(uint64_t offset, std::span<char> into) = 0;
  virtual Result<size_t> write(uint64_t offset, std::string_view bytes) = 0;
  // Writes at the true end of the file, wherever the caller believes it to be.
  virtual Result<size_t> append(std::string_view bytes) = 0;
  // As Filesystem::copy_range, to a file of the same filesystem. After EOPNOTSUPP or EXDEV the
  // kernel copies by reading and writing.
  virtual Result<uint64_t> copy_range(OpenFile& /*to*/, const CopyRange& /*range*/) {
    return Error(EOPNOTSUPP);
  }
  // `mode` is that of fallocate(2).
  virtual Status fallocate(int mode, uint64_t offset, uint64_t length) = 0;
  virtual Result<uint64_t> seek(uint64_t offset, Seek what) = 0;
  virtual Status sync(bool data_only) = 0;
  // One close(2), with its result. Releases the owner's byte-range locks on the file.
  virtual Status flush(LockOwner owner) = 0;

  // A lock of another owner that stands in the way of `wanted`, or one of type kNone.
  virtual Result<RangeLock> test_lock(LockOwner owner, const RangeLock& wanted) = 0;
  virtual Status lock_range(LockOwner owner, const RangeLock& lock, KeepWaiting keep_waiting) = 0;
  // flock(2).
  virtual Status lock_file(LockType type, KeepWaiting keep_waiting) = 0;
};

}  // namespace bigdir
