#pragma once

#include "fs/volume/name_index/indexer.h"
#include "fs/volume/volume.h"

namespace bigdir {

// Finds entries by name, since names are not keys of the tree: in a small directory by a scan, and
// otherwise through its index. Every match is checked against the entry itself, so a stale index
// record does no harm and a lost index costs only a rebuild.
//
// All but `indexer` are called inside a step.
class Dirhash {
 public:
  // How far the scans of one step have come, so that they resume after a restart.
  struct Scan {
    Ino dir;
    std::string name;
    Position next;
    Status damage;  // What it has passed over.
  };
  using Scans = std::vector<Scan>;

  Dirhash(Engine& engine, const IndexLimits& limits, const VolumeOptions& options,
          uint64_t hash_key);

  Result<std::optional<Entry>> find(Access& access, const Inode& dir, std::string_view name,
                                    Scans& scans);
  void expect(Ino dir, std::string_view name);
  // `dir` is as it is after the change.
  void added(const Inode& dir, std::string_view name, Position position);
  void removed(Access& access, const Inode& dir, const Entry& entry);
  // Erases every entry and the index, whatever state they are in.
  void erase_all(Access& access, Ino dir);
  void report(Stats& stats) const;

  Indexer& indexer() { return indexer_; }

 private:
  using Found = Result<std::optional<Entry>>;

  NameHash hash(std::string_view name) const;
  Found look_up(Access& access, const Inode& dir, std::string_view name, Scans& scans);
  // Null if the directory is to be scanned.
  Result<DirIndex*> index_for(Access& access, const Inode& dir);
  Status catch_up(Access& access, const Inode& dir, DirIndex& index);
  // False if the budget does not allow it.
  bool extend(DirIndex& index, IndexRecord record);
  Found find_indexed(Access& access, DirIndex& index, std::string_view name, NameHash wanted);
  Found find_stored(Access& access, DirIndex& index, std::string_view name, NameHash wanted);
  Status find_in_run(Access& access, DirIndex& index, size_t which, NameHash wanted);
  Result<bool> passes_filter(Access& access, DirIndex& index, size_t which, NameHash wanted);
  Status load_filters(Access& access, DirIndex& index, size_t which);
  Error rebuild(Access& access, DirIndex& index, const Error& cause);
  Found scan(Access& access, const Inode& dir, std::string_view name, Position from, Scans& scans);

  const uint64_t hash_key_;
  const uint64_t min_bytes_;
  const bool verify_;
  IndexCache cache_;
  Indexer indexer_;
  std::vector<IndexRecord> run_matches_;  // Kept for its memory.

  uint64_t small_requests_ = 0;
  uint64_t blocked_lookups_ = 0;

  uint64_t scanned_entries_ = 0;
  uint64_t indexed_lookups_ = 0;
  uint64_t shortcut_hits_ = 0;
  uint64_t run_searches_ = 0;
  uint64_t buckets_read_ = 0;
};

}  // namespace bigdir
