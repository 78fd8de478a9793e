#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "fs/posix/store.h"
#include "fs/ram/heap.h"

namespace bigdir::ram {

// Positions stay below 2^31, for 32-bit programs, until a directory has used nearly all of those.
inline constexpr int kPositionBits = 31;

// Gives each name its *home*: the position that it takes if no other name has it.
class NameHasher {
 public:
  NameHasher(uint64_t key, int bits) : key_(key), bits_(bits) {}

  Position home_of(std::string_view name) const;
  // Another position to try, for a name whose home is taken. Each call gives a new one.
  Position alternative(int attempt);

 private:
  uint64_t key_;
  int bits_;
  uint64_t draws_ = 0;
};

// A directory's entries, in one tree ordered by position. A position is the hash of the name, so
// the same tree serves lookups and listings, and nothing is ever renumbered.
class Directory {
 public:
  explicit Directory(Heap* heap) : entries_(heap), displaced_(heap), subdirectories_(heap) {}

  uint64_t size() const { return entries_.size(); }
  Stamp next_stamp() const { return next_stamp_; }

  std::optional<Entry> find(const NameHasher& hasher, std::string_view name) const;
  // Visits a few entries at a time, so that their cache misses overlap. As for EntryVisitor, the
  // result says whether to go on.
  Status list(Position after, Stamp horizon,
              absl::FunctionRef<Result<bool>(std::span<const Entry>)> visit) const;
  Status list_subdirectories(Position after, EntryVisitor visit) const;

  // The name must be absent.
  Position add(NameHasher& hasher, std::string_view name, Ino ino, FileType type);
  void retarget(Position position, Ino ino, FileType type);
  void remove(const NameHasher& hasher, Position position);

 private:
  struct Record;

  std::pmr::memory_resource& heap() const { return *entries_.get_allocator().resource(); }

  HeapMap<Position, Record*> entries_;
  HeapSet<std::pair<Position, Position>> displaced_;  // (home, position) where the two differ.
  HeapSet<Position> subdirectories_;
  Stamp next_stamp_ = kFirstStamp;
};

}  // namespace bigdir::ram
