#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace bigdir::proxy {

// An entry's index in a DirScan.
using Ordinal = uint64_t;

// What a caller wants of an entry.
enum class Use : uint8_t { kListing, kAttributes, kContents, kXattrs, kTarget };
inline constexpr size_t kUses = 5;

// Programs often visit files in one order and subdirectories in another.
enum class Group : uint8_t { kAll, kDirectories };
inline constexpr size_t kGroups = 2;

// tar and `ls -l` go as listed, find and cp by inode number, rsync and the shell by name.
enum class SortKey : uint8_t { kListed, kIno, kName };
inline constexpr std::array kSortKeys{SortKey::kListed, SortKey::kIno, SortKey::kName};

struct Order {
  SortKey key = SortKey::kListed;
  bool reversed = false;  // As by a program that keeps its work on a stack.

  friend bool operator==(const Order&, const Order&) = default;
};

// What callers have done in one directory, for one Use.
struct Trail {
  std::array<std::optional<Ordinal>, kGroups> last;
  uint32_t used = 0;
  uint32_t misses = 0;
  uint32_t pass = 0;
  bool touched = false;  // One of its own entries was used.
  bool entered = false;  // Something in or below it was.
};

}  // namespace bigdir::proxy
