#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <memory_resource>
#include <optional>

#include "fs/types.h"

namespace bigdir {

// The number of references to each inode. Neighbouring numbers share a key and take a byte each, so
// a walk through a directory costs two or three bytes an inode. One thread at a time.
class LookupCounts {
 public:
  void add(Ino ino);
  // Releases as many of `count` references as there are.
  void release(Ino ino, uint64_t count);
  bool contains(Ino ino) const { return newest_ == ino || is_in_groups(ino); }

  uint64_t inodes() const { return inodes_ + (newest_ && !is_in_groups(*newest_) ? 1 : 0); }
  uint64_t bytes() const { return memory_.bytes; }

 private:
  struct CountingResource final : std::pmr::memory_resource {
    void* do_allocate(size_t size, size_t alignment) override {
      bytes += size;
      return std::pmr::new_delete_resource()->allocate(size, alignment);
    }
    void do_deallocate(void* block, size_t size, size_t alignment) override {
      bytes -= size;
      std::pmr::new_delete_resource()->deallocate(block, size, alignment);
    }
    bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }

    uint64_t bytes = 0;
  };

  template <class Key, class Value>
  using Map = absl::btree_map<Key, Value, std::less<Key>,
                              std::pmr::polymorphic_allocator<std::pair<const Key, Value>>>;

  static constexpr uint64_t kGroupSize = 8;
  static constexpr uint8_t kFullCount = 255;
  using Group = std::array<uint8_t, kGroupSize>;

  bool is_in_groups(Ino ino) const;

  // One reference that is not in the maps yet, since many are released before the next is added.
  std::optional<Ino> newest_;
  CountingResource memory_;
  Map<uint64_t, Group> groups_{&memory_};
  Map<Ino, uint64_t> excess_{&memory_};  // Counts beyond kFullCount.
  uint64_t inodes_ = 0;
};

}  // namespace bigdir
