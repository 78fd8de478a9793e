#pragma once

#include <array>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "base/units.h"

namespace bigdir {

// Recycles memory between arenas, since fresh pages cost more than filling them. Any thread.
class ChunkPool {
 public:
  static constexpr size_t kChunkBytes = 256 * kKiB;

  ~ChunkPool() { trim(); }

  char* take();
  void put_back(char* chunk);
  // Returns the spare chunks to the system.
  void trim();

 private:
  Mutex mutex_;
  std::vector<char*> spare_ GUARDED_BY(mutex_);
};

// Memory that is handed out in order, never moves, and is freed all at once.
class Arena {
 public:
  explicit Arena(ChunkPool& pool) : pool_(pool) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  char* allocate(size_t size) {
    if (chunks_.empty() || chunks_.back().used + size > ChunkPool::kChunkBytes) {
      chunks_.push_back({pool_.take()});
    }
    Chunk& chunk = chunks_.back();
    __builtin_prefetch(chunk.data + chunk.used + 256, /*rw=*/1);
    chunk.used += size;
    bytes_ += size;
    return chunk.data + chunk.used - size;
  }

  uint64_t bytes() const { return bytes_; }
  // All that was allocated after the first `skip` bytes, in order.
  std::vector<std::string_view> contents(uint64_t skip) const;

 private:
  struct Chunk {
    char* data;
    size_t used = 0;
  };

  ChunkPool& pool_;
  std::vector<Chunk> chunks_;
  uint64_t bytes_ = 0;
};

// An arena for the nodes of a container, which reuses those that are freed. With malloc, the thread
// that fills a memtable would pay for sorting all that another thread frees at a checkpoint.
class RecyclingArena final : public std::pmr::memory_resource {
 public:
  explicit RecyclingArena(ChunkPool& pool) : arena_(pool) {}

 private:
  static constexpr size_t kGrainBytes = 16;
  static constexpr size_t kMaxBytes = 2 * kKiB;

  struct FreeBlock {
    FreeBlock* next;
  };

  void* do_allocate(size_t size, size_t alignment) override;
  void do_deallocate(void* block, size_t size, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  Arena arena_;
  std::array<FreeBlock*, kMaxBytes / kGrainBytes + 1> free_by_grains_{};
};

}  // namespace bigdir
