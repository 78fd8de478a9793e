#include "base/large_array.h"

#include <sys/mman.h>

#include <new>

#include "base/units.h"

namespace bigdir {
namespace {

constexpr size_t kMappedBytes = 128 * kKiB;
constexpr std::align_val_t kCacheLine{64};

}  // namespace

void* allocate_large_array(size_t bytes) {
  if (bytes < kMappedBytes) return ::operator new(bytes, kCacheLine);
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void FreeLargeArray::operator()(void* memory) const {
  if (bytes < kMappedBytes) return ::operator delete(memory, kCacheLine);
  ::munmap(memory, bytes);
}

}  // namespace bigdir
