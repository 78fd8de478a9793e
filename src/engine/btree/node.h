#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "base/prefetch.h"
#include "engine/segment/block.h"

namespace bigdir {

inline constexpr uint64_t kMaxValueBytes = 8 * kKiB;
inline constexpr uint8_t kMaxTreeLevel = 32;

class Node;
using NodeRef = std::shared_ptr<const Node>;

// One node of the tree: at least one key, in order, each with a value. In a leaf (level 0) the
// values are the records. Above, each points to a child and its key is that child's first.
//
// It is searched in its stored form, so a node that is cached takes no more memory than disk.
class Node {
 public:
  static Result<NodeRef> parse(std::string_view payload);

  uint8_t level() const { return level_; }
  size_t size() const { return size_; }
  size_t memory_bytes() const { return memory_bytes_; }

  Key key(size_t index) const { return {ids_.at(index), offsets_.at(index)}; }
  // These two touch none of the stored bytes.
  Key first_key() const { return first_; }
  Key last_key() const { return last_; }
  std::string_view value(size_t index) const {
    const size_t begin = index == 0 ? 0 : ends_.at(index - 1);
    return {values_ + begin, ends_.at(index) - begin};
  }
  // The index of the first key that is not below `wanted`, or the size.
  size_t lower_bound(Key wanted) const;
  // Starts to load what every search begins with.
  void prefetch() const {
    prefetch_line(&first_);
    prefetch_line(&ids_);
    prefetch_line(&ends_);
  }

 private:
  // Numbers of one width, stored as their distance from the least.
  struct Column {
    const char* data = nullptr;
    size_t width = 0;
    uint64_t mask = 0;
    uint64_t least = 0;

    uint64_t at(size_t index) const {
      uint64_t word = 0;
      std::memcpy(&word, data + index * width, sizeof word);
      return least + (word & mask);
    }
  };

  Column decode_column(Decoder& in) const;
  bool decode(std::string_view payload);
  // The lower bound, given the indexes of a key that is below `wanted` and of one that is not.
  size_t search(Key wanted, size_t below, size_t not_below) const;

  uint8_t level_ = 0;
  uint16_t size_ = 0;
  uint32_t mean_value_bytes_ = 0;  // In 256ths.
  Key first_;
  Key last_;
  const char* values_ = nullptr;
  Column ids_;
  Column offsets_;
  Column ends_;
  size_t memory_bytes_ = 0;
};

// Collects items in order, and makes nodes of them.
class NodeBuilder {
 public:
  void add(Key key, std::string_view value);

  size_t size() const { return items_.size(); }
  // About what one node of all the items would take.
  size_t bytes() const { return weight(items_.size()); }
  Key first_key() const { return items_.front().key; }
  std::string_view first_value() const {
    return std::string_view(values_).substr(0, items_.front().end);
  }

  // Removes as many items as fit in `limit` bytes, and at least one. Returns their node's payload.
  std::string take(uint8_t level, size_t limit);

 private:
  struct Item {
    Key key;
    size_t end;
  };

  size_t weight(size_t count) const;

  std::vector<Item> items_;
  std::string values_;
};

}  // namespace bigdir
