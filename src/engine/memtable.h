#pragma once

#include "engine/arena.h"
#include "engine/btree/change_set.h"
#include "engine/log_record.h"

namespace bigdir {

// A change that is not logged becomes durable with the next checkpoint, or is lost in a crash.
enum class Logged : bool { kNo, kYes };

// The changes since a checkpoint, with their log. A logged value is kept once, inside its record.
class Memtable {
 public:
  explicit Memtable(ChunkPool& pool)
      : map_nodes_(pool), changes_(&map_nodes_), log_(pool), unlogged_(pool) {}

  const ChangeSet& changes() const { return changes_; }
  uint64_t memory_bytes() const { return value_bytes() + changes_.memory_bytes(); }
  uint64_t value_bytes() const { return log_.bytes() + unlogged_.bytes(); }
  uint64_t uncommitted_log_bytes() const { return log_.bytes() - taken_log_bytes_; }

  void apply(const LogRecord& record, Logged logged);
  // The log since the last call. It stays as it is for as long as the memtable lives.
  std::vector<std::string_view> take_log();

  // Makes `key` stand for a page in the page cache.
  void set_dirty_page(Key key, std::span<char> page, Spacing spacing);
  // Replaces that page by its pointer, unless `key` has changed since.
  void set_stored_page(Key key, const char* page, const Pointer& pointer);

 private:
  void put(const LogRecord& record, Logged logged);
  // Returns where the record's value goes.
  char* add_to_log(const LogRecord& record);

  RecyclingArena map_nodes_;
  ChangeSet changes_;
  Arena log_;
  Arena unlogged_;
  uint64_t taken_log_bytes_ = 0;
  uint32_t epoch_ = 1;
};

}  // namespace bigdir
