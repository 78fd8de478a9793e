#pragma once

#include <array>

#include "memory/directory.h"
#include "memory/file_data.h"
#include "memory/heap.h"
#include "store/store.h"

namespace bigdir::memory {

// An Inode without its padding or what can be worked out, and with its contents.
struct Node {
  uint16_t mode = 0;
  bool has_xattrs = false;
  bool holds_linked_file = false;
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::array<uint32_t, 3> nanoseconds{};  // Of atime, mtime and ctime.
  std::array<int64_t, 3> seconds{};
  uint64_t size = 0;
  Ino parent = kNoIno;
  union {
    uint64_t device = 0;
    Directory* directory;
    FileData* data;  // Of a regular file. Null while it has no pages.
  };

  Inode unpack(Ino ino) const;
  void pack(const Inode& inode);
  uint64_t blocks() const;
};
static_assert(sizeof(Node) == 80, "most of what an empty file costs");

// Owns the nodes and their contents. Numbers are given out in order, so neighbours share one key
// of the tree, which stays small enough for the processor's cache.
class InodeTable {
 public:
  explicit InodeTable(Heap& heap) : heap_(heap), groups_(&heap) {}

  uint64_t size() const { return size_; }
  Node* find(Ino ino) const;
  // The inode must exist.
  Node& at(Ino ino) const;

  void put(const Inode& inode);
  void erase(Ino ino);

 private:
  static constexpr uint64_t kGroupSize = 32;
  using Group = std::array<Node*, kGroupSize>;

  Heap& heap_;
  HeapMap<uint64_t, Group*> groups_;
  uint64_t size_ = 0;
};

}  // namespace bigdir::memory
