#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace bigdir {

// Numbers the threads, in the order in which they first ask.
class ThreadNumber {
 public:
  static uint64_t current() {
    if (own_ == 0) [[unlikely]]
      own_ = ++count_;
    return own_ - 1;
  }
  static uint64_t count() { return count_; }

 private:
  static inline thread_local uint64_t own_ = 0;
  static inline std::atomic<uint64_t> count_ = 0;
};

// A number that many threads add to. Each has a cache line of its own, unless they are very many.
class ShardedCounter {
 public:
  void add(int64_t amount) { own() += amount; }
  // For statistics: it costs less, and may lose a count when two threads share a line.
  void tally(uint64_t amount = 1) {
    own().store(own().load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  uint64_t sum() const {
    uint64_t sum = 0;
    const uint64_t used = std::min(ThreadNumber::count(), kShards);
    for (uint64_t i = 0; i < used; ++i) sum += shards_[i].value;
    return sum;
  }

 private:
  static constexpr uint64_t kShards = 32;
  // Two lines, since processors fetch them in pairs.
  struct alignas(128) Shard {
    std::atomic<uint64_t> value = 0;
  };

  std::atomic<uint64_t>& own() { return shards_[ThreadNumber::current() % kShards].value; }

  std::array<Shard, kShards> shards_;
};

}  // namespace bigdir
