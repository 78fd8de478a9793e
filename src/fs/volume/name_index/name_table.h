#pragma once

#include <cstdint>
#include <vector>

#include "base/hash.h"
#include "base/prefetch.h"
#include "fs/types.h"

namespace bigdir {

// The leading bits of a name's keyed hash. Enough to make a false match rare among billions.
enum class NameHash : uint64_t {};
inline constexpr int kNameHashBits = 40;

inline NameHash name_hash(std::string_view name, uint64_t key) {
  return NameHash{keyed_hash(name, key) >> (64 - kNameHashBits)};
}

// Which of `count` equal parts of all hashes this one is in.
inline uint64_t scale(NameHash hash, uint64_t count) {
  return __uint128_t{raw(hash)} * count >> kNameHashBits;
}

// For a Bloom filter whose word is chosen by the leading bits of a hash: three bits in that word.
inline uint64_t filter_bits(NameHash hash) {
  const auto bit = [&](int shift) { return uint64_t{1} << (raw(hash) >> shift & 63); };
  return bit(0) | bit(6) | bit(12);
}

struct IndexRecord {
  NameHash hash{};
  Position position{};

  friend auto operator<=>(const IndexRecord&, const IndexRecord&) = default;
};

// An open-addressing table from hash to position, for one stretch of a directory's positions.
// It holds no names, so every match must be checked against the entry.
//
// A large one outgrows the processor's cache, and a create should not wait for that. So a small
// Bloom filter answers most failed lookups, and a name takes its slot only when the next comes.
class NameTable {
 public:
  // Whether `position` is near enough to the others to be stored.
  bool can_hold(Position position) const {
    return size_ == 0 || raw(position) - base_ <= kPositionMask;
  }
  uint64_t size() const { return size_; }
  uint64_t memory_bytes() const { return bytes_of(slots_.size()); }
  static uint64_t memory_bytes_for(uint64_t names) { return bytes_of(slots_for(names)); }

  void reserve(uint64_t names);
  // Positions must rise.
  void insert(IndexRecord record);
  void erase(IndexRecord record);
  std::vector<IndexRecord> sorted() const;

  void prefetch(NameHash hash) const {
    if (!slots_.empty()) prefetch_line(&filter_[home(hash) / kSlotsPerWord]);
  }

  template <class Positions>
  void find(NameHash hash, Positions& matches) const {
    if (slots_.empty() || (filter_bits(hash) & ~filter_[home(hash) / kSlotsPerWord]) != 0) return;
    if (newest_ != 0 && hash_of(newest_) == hash) matches.push_back(position_of(newest_));
    for (size_t i = home(hash); slots_[i] != 0; i = after(i)) {
      if (hash_of(slots_[i]) == hash) matches.push_back(position_of(slots_[i]));
    }
  }

 private:
  // A slot is the hash, then the position's distance from `base_`, which is never zero.
  static constexpr int kPositionBits = 64 - kNameHashBits;
  static constexpr uint64_t kPositionMask = (uint64_t{1} << kPositionBits) - 1;
  static constexpr uint64_t kSlotsPerWord = 16;  // Of the filter.

  static uint64_t slots_for(uint64_t names);
  static uint64_t bytes_of(uint64_t slots) {
    return (slots + slots / kSlotsPerWord) * sizeof(uint64_t);
  }
  static NameHash hash_of(uint64_t slot) { return NameHash{slot >> kPositionBits}; }
  Position position_of(uint64_t slot) const { return Position{base_ + (slot & kPositionMask)}; }
  size_t home(NameHash hash) const { return raw(hash) * slots_.size() >> kNameHashBits; }
  size_t after(size_t index) const { return (index + 1) & (slots_.size() - 1); }
  void add_to_filter(NameHash hash) { filter_[home(hash) / kSlotsPerWord] |= filter_bits(hash); }
  void place(uint64_t slot);
  void place_newest();
  void resize(uint64_t slots);

  std::vector<uint64_t> slots_;
  std::vector<uint64_t> filter_;  // Erased names stay in it until the table is resized.
  uint64_t newest_ = 0;           // A slot that is yet to be placed, or zero.
  uint64_t size_ = 0;
  uint64_t base_ = 0;
};

}  // namespace bigdir
