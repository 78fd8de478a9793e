#pragma once

#include <algorithm>
#include <array>
#include <memory_resource>
#include <utility>
#include <vector>

#include "engine/segment/key.h"

namespace bigdir {

// An ordered map in memory: a B+tree of two levels, for up to a few million keys. Keys mostly come
// last, are consecutive, or were used a moment ago, and each of those cases needs no search.
//
// Any change ends the use of its iterators and of pointers to its values. Threads may read side by
// side.
template <class Value>
class KeyMap {
  struct Leaf;

 public:
  struct Item {
    Key first;
    Value second;
  };
  static constexpr size_t kLeafItems = 64;
  static constexpr size_t kLeafBytes = kLeafItems * sizeof(Item);

  class Iterator {
   public:
    const Item& operator*() const { return leaf_->items[index_]; }
    const Item* operator->() const { return &**this; }
    Iterator& operator++() { return *this = {leaf_, index_ + 1}; }
    friend bool operator==(const Iterator&, const Iterator&) = default;

   private:
    friend KeyMap;
    explicit Iterator(const Leaf* end) : leaf_(end), index_(0) {}
    Iterator(const Leaf* leaf, size_t index)
        : leaf_(index == leaf->size ? leaf + 1 : leaf), index_(index == leaf->size ? 0 : index) {}

    const Leaf* leaf_;
    size_t index_;
  };

  struct Placed {
    Value& value;
    bool is_new;
    const Item* before;  // The item before a new one, if there is any.
  };

  explicit KeyMap(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : memory_(memory) {}
  ~KeyMap() { drop_leaves(0, leaves_.size()); }
  KeyMap(const KeyMap&) = delete;
  KeyMap& operator=(const KeyMap&) = delete;

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  Iterator begin() const { return Iterator(leaves_.data()); }
  Iterator end() const { return Iterator(leaves_.data() + leaves_.size()); }

  Iterator lower_bound(Key key) const {
    if (empty() || key < leaves_.front().least) return begin();
    const Leaf& leaf = leaves_[leaf_for(key)];
    return {&leaf, leaf.lower_bound(key)};
  }
  Iterator upper_bound(Key key) const {
    Iterator at = lower_bound(key);
    return at != end() && at->first == key ? ++at : at;
  }
  const Value* find(Key key) const {
    if (empty() || key < leaves_.front().least) return nullptr;
    const Leaf& leaf = leaves_[leaf_for(key)];
    const size_t index = leaf.lower_bound(key);
    return leaf.has_at(index, key) ? &leaf.items[index].second : nullptr;
  }
  Value* find(Key key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

  // Adds a default value, unless there is one.
  Placed emplace(Key key) {
    if (empty()) add_leaf(0, key);
    size_t at = leaf_for(key);
    size_t index = leaves_[at].lower_bound(key);
    if (leaves_[at].has_at(index, key)) return {leaves_[at].items[index].second, false, nullptr};
    const Item* before = nullptr;
    if (leaves_[at].size == kLeafItems) {
      // A key that comes last leaves a full leaf behind.
      const bool is_last = at + 1 == leaves_.size() && index == kLeafItems;
      const size_t kept = is_last ? kLeafItems : kLeafItems / 2;
      split(at, kept, is_last ? key : leaves_[at].items[kept].first);
      if (is_last) before = &leaves_[at].items[kLeafItems - 1];
      if (is_last || index > kept) {
        ++at;
        index -= kept;
      }
    }
    Leaf& leaf = leaves_[at];
    if (index < leaf.size)
      std::copy_backward(leaf.items + index, leaf.items + leaf.size, leaf.items + leaf.size + 1);
    Item* const item = new (leaf.items + index) Item{key, {}};
    __builtin_prefetch(item + 4, /*rw=*/1);
    if (index == 0) leaf.least = key;
    ++leaf.size;
    ++size_;
    return {item->second, true, index == 0 ? before : item - 1};
  }

  void erase(Key key) { erase(KeyRange{key, key.successor()}); }
  void erase(KeyRange range) {
    if (empty() || !(range.begin < range.end)) return;
    size_t first = leaf_for(range.begin);
    size_t end = first;
    for (; end < leaves_.size() && leaves_[end].least < range.end; ++end)
      size_ -= leaves_[end].erase(range);
    if (first < end && leaves_[first].size > 0) ++first;
    if (first < end && leaves_[end - 1].size > 0) --end;
    drop_leaves(first, end);
  }

 private:
  static_assert(std::is_trivially_copyable_v<Item>);

  // Never empty between calls.
  struct Leaf {
    Key least;
    Item* items;
    size_t size;

    bool has_at(size_t index, Key key) const { return index < size && items[index].first == key; }

    size_t lower_bound(Key key) const {
      const uint64_t guess = key.id == least.id ? key.offset - least.offset : key.id - least.id;
      if (has_at(guess, key)) return guess;
      if (size == 0 || items[size - 1].first < key) return size;
      // Two rounds of loads that do not wait for each other beat the six of a binary search.
      constexpr size_t kStep = 8;
      size_t first = 0;
      for (size_t i = kStep - 1; i < size; i += kStep)
        first += kStep * static_cast<size_t>(items[i].first < key);
      size_t index = first;
      for (size_t i = first; i < std::min(first + kStep - 1, size); ++i)
        index += static_cast<size_t>(items[i].first < key);
      return index;
    }

    // Returns how many went.
    size_t erase(KeyRange range) {
      const size_t from = lower_bound(range.begin);
      size_t to = from;
      while (to < size && items[to].first < range.end) ++to;
      if (from == to) return 0;
      std::copy(items + to, items + size, items + from);
      size -= to - from;
      if (size > 0) least = items[0].first;
      return to - from;
    }
  };

  // The last that begins at or before `key`, or else the first.
  size_t leaf_for(Key key) const {
    const size_t last = leaves_.size() - 1;
    if (!(key < leaves_[last].least)) return last;
    // Where this thread last found such a key. It is only a guess, so all maps can share these.
    static constinit thread_local std::array<uint32_t, 256> hints{};
    uint32_t& hint = hints[(key.id / 8 + key.offset / 8 + last) * 0x9e3779b97f4a7c15 >> 56];
    if (hint < last && !(key < leaves_[hint].least) && key < leaves_[hint + 1].least) return hint;
    size_t at = 0;
    for (size_t count = last; count > 1; count -= count / 2)
      at += count / 2 * static_cast<size_t>(!(key < leaves_[at + count / 2].least));
    hint = at;
    return at;
  }

  void add_leaf(size_t at, Key least) {
    leaves_.insert(leaves_.begin() + at,
                   {least, static_cast<Item*>(memory_->allocate(kLeafBytes)), 0});
  }

  void split(size_t at, size_t kept, Key least_moved) {
    add_leaf(at + 1, least_moved);
    Leaf& full = leaves_[at];
    std::copy(full.items + kept, full.items + full.size, leaves_[at + 1].items);
    leaves_[at + 1].size = std::exchange(full.size, kept) - kept;
  }

  void drop_leaves(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) memory_->deallocate(leaves_[i].items, kLeafBytes);
    leaves_.erase(leaves_.begin() + first, leaves_.begin() + end);
  }

  std::pmr::memory_resource* const memory_;
  std::vector<Leaf> leaves_;
  size_t size_ = 0;
};

}  // namespace bigdir
