#pragma once

#include <span>
#include <string_view>

#include "backend/backend.h"

namespace bigdir {

// One sparse file: the host's, or a simulated one that can crash. Any thread may call.
class Disk {
 public:
  virtual ~Disk() = default;

  // Reads fewer bytes than asked only at the end of the file.
  virtual Result<size_t> read(uint64_t offset, std::span<char> into) = 0;
  // Whole sectors, from the storage itself if another machine may have changed them.
  virtual Result<size_t> read_uncached(uint64_t offset, std::span<char> into) {
    return read(offset, into);
  }
  virtual Status write(uint64_t offset, std::string_view bytes) = 0;
  virtual Status sync() = 0;
  // A hint that synced bytes need not stay in memory.
  virtual void uncache(uint64_t /*offset*/, uint64_t /*length*/) {}

  // Sets space aside without changing any byte. The file grows to cover it.
  virtual Status allocate(uint64_t offset, uint64_t length) = 0;
  // Frees space, or gives EOPNOTSUPP. The bytes are then of no use.
  virtual Status punch(uint64_t offset, uint64_t length) = 0;
  virtual Status truncate(uint64_t size) = 0;
  virtual Result<uint64_t> size() = 0;
  virtual Result<uint64_t> free_bytes() = 0;

  // Numbered locks that end with this object. False if another holder is in the way.
  virtual Result<bool> try_lock(uint64_t lock, PinMode mode) = 0;
  virtual Result<bool> locked_by_another(uint64_t lock) = 0;
};

}  // namespace bigdir
