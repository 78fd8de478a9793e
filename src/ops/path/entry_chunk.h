#pragma once

#include <string>
#include <vector>

#include "fs/filesystem.h"

namespace bigdir {

// A buffer of consecutive directory entries, without "." and "..". Its memory is reused.
class EntryChunk {
 public:
  struct Item {
    size_t name_start;
    size_t name_size;
    Attr attr;      // The inode number and the file type are always set.
    bool has_attr;  // Whether the rest is.
  };

  // Reads the next chunk, which is empty only at the end. After a failure it is empty too, and the
  // next call retries the same chunk.
  Status advance(Listing& listing, Detail detail);

  size_t size() const { return items_.size(); }
  const Item& operator[](size_t index) const { return items_[index]; }
  std::string_view name(const Item& item) const {
    return std::string_view(names_).substr(item.name_start, item.name_size);
  }

 private:
  Position after_ = kDotDotPosition;
  std::vector<Item> items_;
  std::string names_;
};

}  // namespace bigdir
