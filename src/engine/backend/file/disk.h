#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/backend/backend.h"

namespace bigdir {

// One sparse file: the host's, or a simulated one that can crash. Any thread may call.
class Disk {
 public:
  virtual ~Disk() = default;

  // Reads fewer bytes than asked only at the end of the file.
  virtual Result<size_t> read(uint64_t offset, std::span<char> into) = 0;
  virtual Status write(uint64_t offset, std::string_view bytes) = 0;
  virtual Status sync() = 0;
  // These two let the host copy between its files, and share their blocks if it can.
  virtual int descriptor() const { return -1; }
  virtual Status copy(const SegmentPlace& /*from*/, uint64_t /*offset*/, uint64_t /*length*/) {
    return Error(ENOTSUP);
  }
  // A hint that synced bytes need not stay in memory.
  virtual void uncache(uint64_t /*offset*/, uint64_t /*length*/) {}
  // The same for a writer, which need not wait for it.
  virtual void uncache_soon(uint64_t offset, uint64_t length) { uncache(offset, length); }

  // Whether other machines may have the file too, with caches and locks that this one cannot see.
  virtual bool is_shared() const { return false; }
  // These two move whole sectors past every cache.
  virtual Result<size_t> read_direct(uint64_t offset, std::span<char> into) {
    return read(offset, into);
  }
  virtual Status write_direct(uint64_t offset, std::string_view bytes) {
    return write(offset, bytes);
  }
  // See ChangeWatch. A disk that cannot be watched never waits.
  virtual void wait_for_change() {}
  virtual void cancel_waiting() {}
  // Forgets all that is cached of the file, its size too.
  virtual void revalidate() {}

  // Sets space aside without changing any byte. The file grows to cover it.
  virtual Status allocate(uint64_t offset, uint64_t length) = 0;
  // Frees space, or gives EOPNOTSUPP. The bytes are then of no use.
  virtual Status punch(uint64_t offset, uint64_t length) = 0;
  virtual Status truncate(uint64_t size) = 0;
  virtual Result<uint64_t> size() = 0;
  virtual Result<uint64_t> free_bytes() = 0;

  // Numbered locks that end with this object. False if another holder is in the way.
  virtual Result<bool> try_lock(uint64_t lock, PinMode mode) = 0;
  // One of `count` locks from `first` on that another holds, if there is one.
  virtual Result<std::optional<uint64_t>> find_lock(uint64_t first, uint64_t count) = 0;
};

// Reads, and tells a bad sector, which is damage, from a host that is out of reach.
Result<size_t> read_or_diagnose(Disk& disk, uint64_t offset, std::span<char> into);

}  // namespace bigdir
