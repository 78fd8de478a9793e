#pragma once

#include "fs/volume/name_index/indexer.h"

namespace bigdir {

// Finds entries by name, since names are not keys of the tree: in a small directory by a scan, and
// otherwise through its index. Every match is checked against the entry itself, so a stale index
// record does no harm and a lost index costs only a rebuild. Users know it as the dirhash.
//
// A lookup shares the lock with others, unless it must first load or extend an index.
class NameIndex {
 public:
  // How far the scans of one transaction have come, so that they resume after a restart.
  struct ScanCursor {
    Ino dir;
    std::string name;
    Position next;
    Status damage;  // What it has passed over.
  };
  using ScanCursors = std::vector<ScanCursor>;

  NameIndex(Engine& engine, const IndexLimits& limits, uint64_t hash_key);

  Result<std::optional<Entry>> find(kv::ReadTransaction& tx, const Inode& dir,
                                    std::string_view name, ScanCursors& cursors);
  void prefetch(kv::ReadTransaction& tx, Ino dir, std::string_view name);
  // `dir` is as it is after the change.
  void added(kv::WriteTransaction& tx, const Inode& dir, std::string_view name, Position position);
  void removed(kv::WriteTransaction& tx, const Inode& dir, const Entry& entry);
  // Erases every entry and the index, whatever state they are in.
  void erase_all(kv::WriteTransaction& tx, Ino dir);
  void report(kv::ReadTransaction& tx, Stats& stats) const;

  Indexer& indexer() { return indexer_; }

 private:
  using Found = Result<std::optional<Entry>>;

  NameHash hash(std::string_view name) const { return name_hash(name, hash_key_); }

  // name_lookup.cpp
  Found look_up(kv::ReadTransaction& tx, const Inode& dir, std::string_view name,
                ScanCursors& cursors);
  Found find_indexed(kv::ReadTransaction& tx, const DirIndex& index, std::string_view name,
                     NameHash wanted);
  Found find_stored(kv::ReadTransaction& tx, const DirIndex& index, std::string_view name,
                    NameHash wanted);
  Status find_in_run(kv::ReadTransaction& tx, const DirIndex& index, size_t which, NameHash wanted,
                     std::vector<IndexRecord>& matches);
  Result<bool> passes_filter(kv::ReadTransaction& tx, const DirIndex& index, size_t which,
                             NameHash wanted);
  Found scan(kv::ReadTransaction& tx, const Inode& dir, std::string_view name, Position from,
             ScanCursors& cursors);

  // name_index.cpp
  // Loads the index, and brings it up to date as far as it can. Null if the directory has none.
  Result<const DirIndex*> prepare(kv::WriteTransaction& tx, const Inode& dir);
  Result<DirIndex*> load(kv::WriteTransaction& tx, const Inode& dir);
  Status catch_up(kv::WriteTransaction& tx, const Inode& dir, DirIndex& index);
  Status load_filters(kv::WriteTransaction& tx, Ino dir, size_t which);

  const uint64_t hash_key_;
  const IndexLimits limits_;
  kv::Guarded<IndexCache> cache_;
  Indexer indexer_;

  kv::Guarded<uint64_t> small_requests_{0};
  kv::Guarded<uint64_t> blocked_lookups_{0};

  ShardedCounter scanned_entries_;
  ShardedCounter indexed_lookups_;
  ShardedCounter shortcut_hits_;
  ShardedCounter run_searches_;
  ShardedCounter buckets_read_;
};

inline KeyRange entries_from(const Inode& dir, Position first) {
  return {entry_key(dir.ino(), first), entry_key(dir.ino(), end_position(dir))};
}

}  // namespace bigdir
