#pragma once

#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/result.h"
#include "base/unique_fd.h"
#include "server/fuse/buffer.h"

namespace bigdir::fuse {

// Keeps the bytes of queued requests out of memory, in a file without a name. Any thread may call.
class SpillFile {
 public:
  struct Slot {
    off_t offset = 0;
    size_t bytes = 0;
  };

  // If no file can be made in `directory`, every `put` fails with the reason.
  explicit SpillFile(const std::string& directory);

  Result<Slot> put(std::span<const char> bytes);
  // Frees the slot, whatever the result.
  Result<Buffer> take(Slot slot);

 private:
  off_t allocate();
  void release(off_t offset);

  UniqueFd file_;
  Status opened_;

  Mutex mutex_;
  std::vector<off_t> unused_ GUARDED_BY(mutex_);
  size_t slots_ GUARDED_BY(mutex_) = 0;
};

}  // namespace bigdir::fuse
