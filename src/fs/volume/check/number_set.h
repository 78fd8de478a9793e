#pragma once

#include <absl/container/flat_hash_map.h>

namespace bigdir::check {

// A set of numbers that takes a few bits for each where they lie close together.
class NumberSet {
 public:
  // False if it was there already.
  bool insert(uint64_t number) {
    uint64_t& word = words_[number / 64];
    return (std::exchange(word, word | bit(number)) & bit(number)) == 0;
  }
  bool contains(uint64_t number) const {
    const auto found = words_.find(number / 64);
    return found != words_.end() && (found->second & bit(number)) != 0;
  }
  uint64_t memory_bytes() const { return words_.capacity() * (2 * sizeof(uint64_t) + 1); }

 private:
  static uint64_t bit(uint64_t number) { return uint64_t{1} << number % 64; }

  absl::flat_hash_map<uint64_t, uint64_t> words_;
};

}  // namespace bigdir::check
