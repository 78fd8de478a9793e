#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace bigdir::proxy {

// An entry's index in a Scan.
using Ordinal = uint64_t;

// The orders in which programs visit what they have listed: tar and `ls -l` as listed, find and cp
// by inode number, `ls -R`, rsync and the shell by name.
enum class Order : uint8_t { kListed, kByIno, kByName };
inline constexpr std::array kOrders{Order::kListed, Order::kByIno, Order::kByName};

// How far ahead of a caller it pays to run, going by how well its last steps were foreseen.
class Habit {
 public:
  // Nothing is guessed until `proof` steps in a row were foreseen, which chance rarely manages.
  void foreseen(size_t proof, size_t limit) {
    if (++streak_ >= proof || window_ > 0) {
      window_ = std::min(limit, std::max(kFirstWindow, 2 * window_));
    }
  }
  void surprised() {
    streak_ = 0;
    window_ = window_ > kFirstWindow ? window_ / 4 : 0;
  }
  size_t window() const { return window_; }

  Order order = Order::kListed;

 private:
  static constexpr size_t kFirstWindow = 4;

  size_t streak_ = 0;
  size_t window_ = 0;
};

// What a caller wants of each entry that it visits.
enum class Line : uint8_t { kAttributes, kContents, kXattrs };
inline constexpr std::array kLines{Line::kAttributes, Line::kContents, Line::kXattrs};

// A caller's pass over the entries of one directory, along one line.
struct Sweep {
  std::optional<Ordinal> last;
  std::array<uint32_t, kOrders.size()> ascents{};  // Steps in a row that went forward, by order.
  std::array<uint32_t, kOrders.size()> sorts{};
  Order guessed_order = Order::kListed;
  uint64_t guessed_ranks = 0;  // Those below have been considered.
  Habit habit;                 // Unless the directory is part of a walk.
};

}  // namespace bigdir::proxy
