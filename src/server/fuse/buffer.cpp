#include "server/fuse/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/lifetime.h"
#include "base/mutex.h"

namespace bigdir::fuse {
namespace {

// A write of 16 KiB, with its headers.
constexpr size_t kMaxCopiedBytes = 17 * kKiB;

struct BufferPool {
  Mutex mutex;
  // A stack, since the one that was used last is still in the CPU's cache.
  std::vector<char*> unused GUARDED_BY(mutex);
};

BufferPool& buffer_pool() {
  static NoDestructor<BufferPool> pool;
  return *pool;
}

char* allocate_large_buffer() {
  BufferPool& pool = buffer_pool();
  const Lock lock(pool.mutex);
  if (!pool.unused.empty()) {
    char* memory = pool.unused.back();
    pool.unused.pop_back();
    return memory;
  }
  void* memory = ::mmap(nullptr, kRequestBufferBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return static_cast<char*>(memory);
}

}  // namespace

Buffer::Buffer(size_t bytes) : size_(bytes) {
  CHECK(bytes <= kRequestBufferBytes);
  const bool is_large = bytes > kMaxSmallBufferBytes;
  memory_ = {is_large ? allocate_large_buffer() : new char[bytes], Release{is_large}};
}

void Buffer::shrink(size_t bytes) {
  size_ = bytes;
  if (bytes > kMaxCopiedBytes) return;
  Buffer small(bytes);
  std::copy_n(memory_.get(), bytes, small.memory_.get());
  *this = std::move(small);
}

void Buffer::trim_pool() {
  BufferPool& pool = buffer_pool();
  const Lock lock(pool.mutex);
  for (char* memory : std::exchange(pool.unused, {})) ::munmap(memory, kRequestBufferBytes);
}

void Buffer::Release::operator()(char* memory) const {
  if (!is_large) return delete[] memory;
  BufferPool& pool = buffer_pool();
  const Lock lock(pool.mutex);
  pool.unused.push_back(memory);
}

}  // namespace bigdir::fuse
