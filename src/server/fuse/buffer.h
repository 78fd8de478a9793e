#pragma once

#include <memory>
#include <span>

#include "base/units.h"

namespace bigdir::fuse {

// The most that one read or write moves.
inline constexpr size_t kMaxTransferBytes = kMiB;
// The kernel refuses to fill a buffer that is too small for the largest write and its headers.
inline constexpr size_t kRequestBufferBytes = kMaxTransferBytes + 4 * kKiB;
inline constexpr size_t kMaxSmallBufferBytes = 256 * kKiB;

// Uninitialised memory for a request or a reply, of up to kRequestBufferBytes. A small one is on
// the heap. Large ones come from a pool that all threads share, so there is one for each transfer
// in flight, not for each thread.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes);

  std::span<char> bytes() const { return {memory_.get(), size_}; }
  bool is_large() const { return memory_ != nullptr && memory_.get_deleter().is_large; }
  // Keeps the first `bytes`, and moves them to a small buffer if they are few.
  void shrink(size_t bytes);

  // Gives the pool's unused buffers back to the system.
  static void trim_pool();

 private:
  struct Release {
    bool is_large;
    void operator()(char* memory) const;
  };

  std::unique_ptr<char[], Release> memory_;
  size_t size_ = 0;
};

}  // namespace bigdir::fuse
