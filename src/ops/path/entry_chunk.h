#pragma once

#include <string>
#include <vector>

#include "fs/filesystem.h"

namespace bigdir {

// A stretch of a listing, without the dots. Its memory is reused from one stretch to the next.
class EntryChunk {
 public:
  struct Item {
    size_t name_start;
    size_t name_size;
    Attr attr;      // The inode's number and the type in the mode are always there.
    bool has_attr;  // Whether the rest is.
  };

  // Moves on to the next stretch, which is empty only at the end. After a failure it is empty too,
  // and the next call tries the same stretch.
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
