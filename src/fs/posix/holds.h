#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <memory_resource>

#include "fs/types.h"

namespace bigdir::posix {

// How often each inode is held. Neighbouring numbers share a key and take a byte each, so a walk
// through a directory costs two or three bytes an inode. One thread at a time.
class Holds {
 public:
  void add(Ino ino);
  // Releases as many of `count` holds as there are.
  void release(Ino ino, uint64_t count);
  bool contains(Ino ino) const;

  uint64_t inodes() const { return inodes_; }
  uint64_t bytes() const { return meter_.bytes; }

 private:
  struct Meter final : std::pmr::memory_resource {
    void* do_allocate(size_t size, size_t alignment) override;
    void do_deallocate(void* block, size_t size, size_t alignment) override;
    bool do_is_equal(const memory_resource& other) const noexcept override;

    uint64_t bytes = 0;
  };

  template <class Key, class Value>
  using Map = absl::btree_map<Key, Value, std::less<Key>,
                              std::pmr::polymorphic_allocator<std::pair<const Key, Value>>>;

  static constexpr uint64_t kGroupSize = 8;
  static constexpr uint8_t kFullCount = 255;
  using Group = std::array<uint8_t, kGroupSize>;

  Meter meter_;
  Map<uint64_t, Group> groups_{&meter_};
  Map<Ino, uint64_t> excess_{&meter_};  // Holds beyond kFullCount.
  uint64_t inodes_ = 0;
};

}  // namespace bigdir::posix
