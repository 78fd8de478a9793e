#include "server/fuse/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "base/lifetime.h"
#include "base/mutex.h"

namespace bigdir::fuse {
namespace {

// A write of 16 KiB, with its headers.
constexpr size_t kMaxCopiedBytes = 17 * kKiB;

class BufferPool {
 public:
  static BufferPool& instance() {
    static NoDestructor<BufferPool> pool;
    return *pool;
  }

  // The one that was used last is still in the CPU's cache.
  char* take() {
    const Lock lock(mutex_);
    if (unused_.empty()) return map();
    char* memory = unused_.back();
    unused_.pop_back();
    return memory;
  }

  void give(char* memory) {
    const Lock lock(mutex_);
    unused_.push_back(memory);
  }

  void trim() {
    const Lock lock(mutex_);
    for (char* memory : unused_) ::munmap(memory, kRequestBufferBytes);
    unused_.clear();
  }

 private:
  static char* map() {
    void* memory = ::mmap(nullptr, kRequestBufferBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return static_cast<char*>(memory);
  }

  Mutex mutex_;
  std::vector<char*> unused_ GUARDED_BY(mutex_);
};

}  // namespace

Buffer::Buffer(size_t bytes) : size_(bytes) {
  CHECK(bytes <= kRequestBufferBytes);
  const bool is_large = bytes > kMaxSmallBufferBytes;
  memory_ = {is_large ? BufferPool::instance().take() : new char[bytes], Release{is_large}};
}

void Buffer::shrink(size_t bytes) {
  size_ = bytes;
  if (bytes > kMaxCopiedBytes) return;
  Buffer small(bytes);
  std::copy_n(memory_.get(), bytes, small.memory_.get());
  *this = std::move(small);
}

void Buffer::trim_pool() { BufferPool::instance().trim(); }

void Buffer::Release::operator()(char* memory) const {
  if (is_large) return BufferPool::instance().give(memory);
  delete[] memory;
}

}  // namespace bigdir::fuse
