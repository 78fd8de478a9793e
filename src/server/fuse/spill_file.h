#pragma once

#include <array>
#include <atomic>
#include <optional>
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
    uint64_t nonce = 0;
  };

  // If no file can be made in `directory`, every `put` fails with the reason. If it `encrypts`, it
  // does so with a key that only this object ever has.
  explicit SpillFile(const std::string& directory, bool encrypts = false);

  Result<Slot> put(std::span<const char> bytes);
  // Frees the slot, whatever the result.
  Result<Buffer> take(Slot slot);

 private:
  // Encrypts and decrypts alike. `to` may be `from`.
  void apply_key(const Slot& slot, const char* from, char* to) const;
  off_t allocate();
  void release(off_t offset);

  UniqueFd file_;
  Status opened_;
  std::optional<std::array<unsigned char, 32>> key_;
  std::atomic<uint64_t> puts_ = 0;

  Mutex mutex_;
  std::vector<off_t> unused_ GUARDED_BY(mutex_);
  size_t slots_ GUARDED_BY(mutex_) = 0;
};

}  // namespace bigdir::fuse
