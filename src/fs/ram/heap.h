#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <array>
#include <cstddef>
#include <memory_resource>
#include <vector>

#include "base/prefetch.h"
#include "base/units.h"

namespace bigdir::ram {

// All the memory of one store, in slabs of equal slots. Unlike malloc, it knows what its gaps cost,
// and gives a slab back to the system as soon as it is empty. Destroying it frees whatever is still
// allocated. One thread at a time.
class Heap final : public std::pmr::memory_resource {
 public:
  static constexpr size_t kLargestSlotBytes = 128 * kKiB;
  static constexpr size_t kAlignment = 8;

  Heap() = default;
  ~Heap() override;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  // What a request for `bytes` is rounded up to.
  static size_t slot_bytes(size_t bytes);

  template <class T, class... Args>
  T* make(Args... args) {
    return new (allocate(sizeof(T), alignof(T))) T(args...);
  }
  template <class T>
  void destroy(T* object) {
    object->~T();
    deallocate(object, sizeof(T), alignof(T));
  }

  // Maps enough address space for `bytes` and a few records. False if the system refuses.
  bool prepare(uint64_t bytes);

  uint64_t live_bytes() const { return live_bytes_; }
  // The live bytes, and the freed slots between them.
  uint64_t footprint_bytes() const { return footprint_bytes_; }

 private:
  struct Slab;
  static constexpr size_t kSizeClasses = 176;

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* slot, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  bool map_region();
  Slab* open_slab();
  void retire_slab(Slab* slab);

  std::array<Slab*, kSizeClasses> partial_slabs_{};  // The head of a list for each size.
  std::vector<char*> regions_;
  std::vector<char*> warm_slabs_;  // Empty but still in RAM, so that churn makes no system calls.
  std::vector<char*> cold_slabs_;
  uint64_t live_bytes_ = 0;
  uint64_t footprint_bytes_ = 0;
};

// Starts to fetch a small object, which may straddle two cache lines.
inline void prefetch_line_pair(const void* object) {
  prefetch_line(object);
  prefetch_line(static_cast<const char*>(object) + 64);
}

// B-trees whose nodes come from a Heap. They grow and shrink a node at a time, so never stall.
template <class Key, class Value>
using HeapMap = absl::btree_map<Key, Value, std::less<Key>,
                                std::pmr::polymorphic_allocator<std::pair<const Key, Value>>>;
template <class Key>
using HeapSet = absl::btree_set<Key, std::less<Key>, std::pmr::polymorphic_allocator<Key>>;

}  // namespace bigdir::ram
