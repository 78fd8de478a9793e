#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/large_array.h"
#include "base/unique_id.h"
#include "fs/volume/name_index/run.h"
#include "fs/volume/name_index/summary.h"

namespace bigdir {

// The filters of one run that are in memory: those of its first shards, or all.
class Filters {
 public:
  Filters() = default;
  explicit Filters(uint64_t capacity) : shards_(make_large_array<Filter>(capacity)) {}

  uint64_t size() const { return size_; }
  uint64_t memory_bytes() const { return shards_ ? shards_.get_deleter().bytes : 0; }
  bool full() const { return size_ * sizeof(Filter) == memory_bytes(); }
  void append(std::string_view stored) {
    std::memcpy(&shards_[size_++], stored.data(), sizeof(Filter));
  }

  // Null if it is not in memory.
  const Filter::Block* find(uint64_t block) const {
    const uint64_t shard = block / Filter::kBlocks;
    return shard < size_ ? &shards_[shard].blocks[block % Filter::kBlocks] : nullptr;
  }

 private:
  LargeArray<Filter> shards_;
  uint64_t size_ = 0;
};

// The in-memory part of one directory's index, a small LSM tree. It covers the positions below
// `indexed_to` in three ranges: the stored runs, then sealed tables that wait to become runs, then
// the tail, which is the table that takes new names.
//
// It may hold records of entries that are gone, but never lacks one.
struct DirIndex {
  struct Sealed {
    std::shared_ptr<const NameTable> table;
    Position end;
  };

  const uint64_t id = unique_id();
  Ino dir = kNoIno;
  Manifest manifest;
  std::vector<Filters> filters;  // One for each run.
  // If there is one, it holds every name of every run. Only the indexer adds to it.
  std::shared_ptr<Summary> summary;
  std::vector<Sealed> sealed;
  NameTable tail;
  Position indexed_to = kFirstNamePosition;

  uint64_t view = 0;     // The follower's, when `manifest` was last compared with the stored one.
  uint64_t entries = 0;  // In the directory, when last seen.
  mutable std::atomic<uint64_t> filters_missed = 0;
  bool purge_asked = false;
  bool rebuilt = false;  // It took the place of one that was damaged.

  // Kept by IndexCache.
  mutable std::atomic<uint8_t> score = 0;
  uint64_t counted_bytes = 0;
  bool queued = false;
  bool dropped = false;

  uint64_t memory_bytes() const;
  uint64_t stored_names() const { return names_in(manifest.runs); }
  // Starts to load all that a failed lookup touches.
  void prefetch(NameHash hash) const;
  // Ends the tail at `indexed_to`, and starts another.
  void seal();
  // Puts `run` in the place of `count` runs or, if that is zero, of the oldest sealed table.
  // Returns the filters that are no longer needed.
  std::vector<Filters> replace_runs(size_t at, size_t count, const Run& run, Filters of_run);
};

}  // namespace bigdir
