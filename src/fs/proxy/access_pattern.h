#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace bigdir::proxy {

// An entry's index in a DirScan.
using Ordinal = uint64_t;

// The orders in which programs visit what they have listed: tar and `ls -l` as listed, find and cp
// by inode number, `ls -R`, rsync and the shell by name.
enum class Order : uint8_t { kListed, kByIno, kByName };
inline constexpr std::array kOrders{Order::kListed, Order::kByIno, Order::kByName};

// How far to prefetch. It doubles with each access that was predicted, and shrinks otherwise.
class ReadaheadWindow {
 public:
  // It opens only after `threshold` hits in a row, which random access rarely produces.
  void hit(size_t threshold, size_t limit) {
    if (++streak_ >= threshold || size_ > 0) {
      size_ = std::min(limit, std::max(kFirstWindow, 2 * size_));
    }
  }
  void miss() {
    streak_ = 0;
    size_ = size_ > kFirstWindow ? size_ / 4 : 0;
  }
  size_t size() const { return size_; }

  Order order = Order::kListed;

 private:
  static constexpr size_t kFirstWindow = 4;

  size_t streak_ = 0;
  size_t size_ = 0;
};

// What a caller wants of each entry that it visits.
enum class PrefetchKind : uint8_t { kAttributes, kContents, kXattrs };
inline constexpr std::array kPrefetchKinds{PrefetchKind::kAttributes, PrefetchKind::kContents,
                                           PrefetchKind::kXattrs};

// A caller's accesses of one PrefetchKind to the entries of one directory.
struct AccessPattern {
  std::optional<Ordinal> last;
  std::array<uint32_t, kOrders.size()> ascents{};  // Ascending accesses in a row, in each order.
  std::array<uint32_t, kOrders.size()> sorts{};
  Order prefetched_order = Order::kListed;
  uint64_t prefetched_ranks = 0;  // Lower ranks have been considered.
  ReadaheadWindow window;         // Unless the directory is part of a walk.
};

}  // namespace bigdir::proxy
