#include "memory/inode_table.h"

#include <algorithm>

namespace bigdir::memory {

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

uint64_t Node::blocks() const {
  return data == nullptr ? 0 : data->page_count() * (kPageBytes / S_BLKSIZE);
}

Node* InodeTable::find(Ino ino) const {
  const auto group = groups_.find(raw(ino) / kGroupSize);
  return group == groups_.end() ? nullptr : (*group->second)[raw(ino) % kGroupSize];
}

Node& InodeTable::at(Ino ino) const {
  Node* node = find(ino);
  CHECK(node != nullptr);
  return *node;
}

void InodeTable::put(const Inode& inode) {
  Group*& group = groups_[raw(inode.ino()) / kGroupSize];
  if (group == nullptr) group = heap_.make<Group>();
  Node*& node = (*group)[raw(inode.ino()) % kGroupSize];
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
  const auto found = groups_.find(raw(ino) / kGroupSize);
  CHECK(found != groups_.end());
  Group& group = *found->second;
  Node* node = std::exchange(group[raw(ino) % kGroupSize], nullptr);
  CHECK(node != nullptr);

  if (S_ISDIR(node->mode)) {
    CHECK(node->directory->size() == 0);
    heap_.destroy(node->directory);
  } else if (S_ISREG(node->mode) && node->data != nullptr) {
    heap_.destroy(node->data);
  }
  heap_.destroy(node);
  --size_;

  if (std::ranges::all_of(group, [](const Node* other) { return other == nullptr; })) {
    heap_.destroy(&group);
    groups_.erase(found);
  }
}

}  // namespace bigdir::memory
