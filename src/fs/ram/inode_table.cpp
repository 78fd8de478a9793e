#include "fs/ram/inode_table.h"

#include <absl/container/inlined_vector.h>

#include "base/prefetch.h"

namespace bigdir::ram {

Inode Node::unpack(Ino ino) const {
  Inode inode{.attr = {.ino = ino,
                       .mode = mode,
                       .links = links,
                       .uid = uid,
                       .gid = gid,
                       .size = size,
                       .atime = {seconds[0], nanoseconds[0]},
                       .mtime = {seconds[1], nanoseconds[1]},
                       .ctime = {seconds[2], nanoseconds[2]}},
              .parent = parent,
              .has_xattrs = has_xattrs,
              .holds_linked_file = holds_linked_file};
  if (S_ISDIR(mode)) {
    inode.entries = directory->size();
    inode.next_stamp = directory->next_stamp();
  } else if (S_ISREG(mode)) {
    inode.attr.blocks = blocks();
  } else {
    inode.attr.device = device;
  }
  return inode;
}

void Node::pack(const Inode& inode) {
  const Attr& attr = inode.attr;
  mode = static_cast<uint16_t>(attr.mode);
  has_xattrs = inode.has_xattrs;
  holds_linked_file = inode.holds_linked_file;
  links = attr.links;
  uid = attr.uid;
  gid = attr.gid;
  nanoseconds = {attr.atime.nanoseconds, attr.mtime.nanoseconds, attr.ctime.nanoseconds};
  seconds = {attr.atime.seconds, attr.mtime.seconds, attr.ctime.seconds};
  size = attr.size;
  parent = inode.parent;
}

uint64_t Node::blocks() const { return data == nullptr ? 0 : data->page_count() * kBlocksPerPage; }

InodeTable::Group* InodeTable::find_group(Ino ino) const {
  const auto block = blocks_.find(raw(ino) / kBlockInodes);
  return block == blocks_.end() ? nullptr : group_in(*block->second, ino);
}

Node* InodeTable::find(Ino ino) const {
  Group* group = find_group(ino);
  return group == nullptr ? nullptr : node_in(*group, ino);
}

void InodeTable::prefetch(std::span<const Entry> entries) const {
  absl::InlinedVector<Node**, 32> slots;
  for (const Entry& entry : entries) {
    prefetch_line(slots.emplace_back(&node_in(*find_group(entry.ino), entry.ino)));
  }
  for (Node** slot : slots) prefetch_line_pair(*slot);
}

Node& InodeTable::at(Ino ino) const {
  Node* node = find(ino);
  CHECK(node != nullptr);
  return *node;
}

void InodeTable::put(const Inode& inode) {
  Block*& block = blocks_[raw(inode.ino()) / kBlockInodes];
  if (block == nullptr) block = heap_.make<Block>();
  Group*& group = group_in(*block, inode.ino());
  if (group == nullptr) group = heap_.make<Group>();
  Node*& node = node_in(*group, inode.ino());
  if (node == nullptr) {
    node = heap_.make<Node>();
    ++size_;
    if (inode.attr.is_directory()) {
      node->directory = heap_.make<Directory>(&heap_);
    } else if (S_ISREG(inode.attr.mode)) {
      node->data = nullptr;
    } else {
      node->device = inode.attr.device;
    }
  }
  node->pack(inode);
}

void InodeTable::erase(Ino ino) {
  Node* node = &at(ino);
  if (S_ISDIR(node->mode)) {
    CHECK(node->directory->size() == 0);
    heap_.destroy(node->directory);
  } else if (S_ISREG(node->mode) && node->data != nullptr) {
    heap_.destroy(node->data);
  }
  heap_.destroy(node);
  --size_;

  Block* block = blocks_.at(raw(ino) / kBlockInodes);
  Group*& group = group_in(*block, ino);
  node_in(*group, ino) = nullptr;
  if (*group != Group{}) return;
  heap_.destroy(std::exchange(group, nullptr));
  if (*block != Block{}) return;
  heap_.destroy(block);
  blocks_.erase(raw(ino) / kBlockInodes);
}

}  // namespace bigdir::ram
