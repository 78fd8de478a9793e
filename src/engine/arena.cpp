#include "engine/arena.h"

#include <sys/mman.h>

#include <new>
#include <utility>

#include "base/check.h"

namespace bigdir {

char* ChunkPool::take() {
  {
    const Lock lock(mutex_);
    if (!spare_.empty()) {
      char* chunk = spare_.back();
      spare_.pop_back();
      return chunk;
    }
  }
  void* chunk = ::mmap(nullptr, kChunkBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (chunk == MAP_FAILED) throw std::bad_alloc();
  return static_cast<char*>(chunk);
}

void ChunkPool::put_back(char* chunk) {
  const Lock lock(mutex_);
  spare_.push_back(chunk);
}

void ChunkPool::trim() {
  std::vector<char*> spare;
  {
    const Lock lock(mutex_);
    spare.swap(spare_);
  }
  for (char* chunk : spare) ::munmap(chunk, kChunkBytes);
}

Arena::~Arena() {
  for (const Chunk& chunk : chunks_) pool_.put_back(chunk.data);
}

std::vector<std::string_view> Arena::contents(uint64_t skip) const {
  std::vector<std::string_view> parts;
  for (const Chunk& chunk : chunks_) {
    const size_t skipped = std::min<uint64_t>(skip, chunk.used);
    if (skipped < chunk.used) parts.emplace_back(chunk.data + skipped, chunk.used - skipped);
    skip -= skipped;
  }
  return parts;
}

void* RecyclingArena::do_allocate(size_t size, size_t alignment) {
  CHECK(size > 0 && size <= kMaxBytes && alignment <= kGrainBytes);
  FreeBlock*& first = free_by_grains_[divide_up(size, kGrainBytes)];
  if (first == nullptr) return arena_.allocate(round_up(size, kGrainBytes));
  return std::exchange(first, first->next);
}

void RecyclingArena::do_deallocate(void* block, size_t size, size_t /*alignment*/) {
  FreeBlock*& first = free_by_grains_[divide_up(size, kGrainBytes)];
  first = new (block) FreeBlock{first};
}

}  // namespace bigdir
