#pragma once

#include <array>
#include <span>

#include "fs/posix/store.h"
#include "fs/ram/directory.h"
#include "fs/ram/file_data.h"
#include "fs/ram/heap.h"

namespace bigdir::ram {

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

// Owns the nodes and their contents. Numbers are given out in order, so thousands share one key
// of the tree, which stays small enough for the processor's cache.
class InodeTable {
 public:
  explicit InodeTable(Heap& heap) : heap_(heap), blocks_(&heap) {}

  uint64_t size() const { return size_; }
  Node* find(Ino ino) const;
  // The inode must exist.
  Node& at(Ino ino) const;
  // Starts to fetch the nodes that the entries lead to.
  void prefetch(std::span<const Entry> entries) const;

  void put(const Inode& inode);
  void erase(Ino ino);

 private:
  // Two levels of small arrays, so that a lone survivor of many deletes keeps little alive.
  static constexpr uint64_t kGroupInodes = 32;
  static constexpr uint64_t kBlockInodes = 64 * kGroupInodes;
  using Group = std::array<Node*, kGroupInodes>;
  using Block = std::array<Group*, kBlockInodes / kGroupInodes>;

  static Group*& group_in(Block& block, Ino ino) {
    return block[raw(ino) % kBlockInodes / kGroupInodes];
  }
  static Node*& node_in(Group& group, Ino ino) { return group[raw(ino) % kGroupInodes]; }
  Group* find_group(Ino ino) const;

  Heap& heap_;
  HeapMap<uint64_t, Block*> blocks_;
  uint64_t size_ = 0;
};

}  // namespace bigdir::ram
