#pragma once

#include <algorithm>
#include <atomic>

#include "base/large_array.h"
#include "fs/volume/name_index/name_table.h"

namespace bigdir {

// One Bloom filter over all the runs of a directory, in memory only. A name that fails it costs one
// cache line instead of one for each run. One thread may add while others test.
class Summary {
 public:
  explicit Summary(uint64_t bytes)
      : size_(std::max<uint64_t>(bytes / sizeof(uint64_t), 1)),
        words_(make_large_array<uint64_t>(size_)) {
    std::fill_n(words_.get(), size_, 0);
  }

  uint64_t memory_bytes() const { return size_ * sizeof(uint64_t); }
  void prefetch(NameHash hash) const { prefetch_line(&word_of(hash)); }

  void add(NameHash hash) {
    const std::atomic_ref word(word_of(hash));
    word.store(word.load(std::memory_order_relaxed) | filter_bits(hash), std::memory_order_relaxed);
  }
  bool may_hold(NameHash hash) const {
    return (filter_bits(hash) & ~std::atomic_ref(word_of(hash)).load(std::memory_order_relaxed)) ==
           0;
  }

 private:
  uint64_t& word_of(NameHash hash) const { return words_[scale(hash, size_)]; }

  const uint64_t size_;
  const LargeArray<uint64_t> words_;
};

inline uint64_t memory_bytes_of(const std::shared_ptr<Summary>& summary) {
  return summary ? summary->memory_bytes() : 0;
}

}  // namespace bigdir
