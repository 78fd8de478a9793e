#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <deque>
#include <memory>
#include <span>

#include "fs/proxy/access_pattern.h"
#include "fs/proxy/source_fs.h"

namespace bigdir::proxy {

// A cached listing: one readdir pass over a directory of the source, kept up to date with the
// changes made through this mount. Entries are only ever added at the end, so an ordinal keeps its
// meaning for as long as the scan lives. Guarded by ProxyState::mutex.
class DirScan {
 public:
  struct Entry {
    std::string name;
    Ino ino = kNoIno;
    uint32_t added_at = 0;  // Its number among additions, or zero if it predates the scan.
    FileType type = kUnknownType;
    bool removed = false;
    bool may_be_listed = false;  // Added by this mount; the source may still list it.
    bool prefetched = false;     // Its own listing has been requested for a walk.
  };

  // Adds its size to `total_bytes` while it lives.
  explicit DirScan(std::atomic<uint64_t>& total_bytes);
  ~DirScan();
  DirScan(const DirScan&) = delete;
  DirScan& operator=(const DirScan&) = delete;

  Ordinal first() const { return first_; }
  Ordinal end() const { return first_ + entries_.size(); }
  Entry& operator[](Ordinal ordinal) { return entries_[ordinal - first_]; }
  const Entry& operator[](Ordinal ordinal) const { return entries_[ordinal - first_]; }
  std::optional<Ordinal> find(std::string_view name) const;
  // Whether another listed name folds to the same as this. Valid only if never trimmed.
  bool has_other_spelling(std::string_view name) const;

  bool complete() const { return complete_; }
  // Complete and never trimmed.
  bool fully_cached() const { return complete_ && first_ == 0; }
  // A change through this mount may have hit an entry under another spelling.
  bool ambiguous() const { return ambiguous_; }
  bool mostly_removed() const;
  uint32_t additions() const { return additions_; }
  uint64_t bytes() const { return bytes_; }

  // Adds the source's next entries. An empty batch ends the scan.
  void extend(std::vector<SourceEntry> batch);
  // The name now leads to this inode. It keeps its place if it `existed`.
  void put(std::string_view name, Ino ino, FileType type, bool existed);
  void remove(std::string_view name);
  // Drops entries before `limit`, oldest first, until the scan is down to `bytes`.
  void trim(Ordinal limit, uint64_t bytes);

  // An entry's rank is its index in an order. A sorted order covers only the range of entries that
  // the last `rank_around` sorted.
  void rank_around(Order order, Ordinal ordinal);
  std::optional<uint64_t> rank_of(Order order, Ordinal ordinal) const;
  std::optional<Ordinal> at_rank(Order order, uint64_t rank);
  bool precedes(Order order, Ordinal a, Ordinal b) const;
  // Valid until the scan next changes. Some may be gone.
  std::span<const Ordinal> subdirectories(Order order);

  // How the scan is being filled and used.
  std::shared_ptr<SourceDirectory> stream;
  std::optional<Error> failure;
  Duration expires{};
  Ordinal fill_limit = 0;     // Filling stops beyond this entry.
  uint64_t batches_read = 0;  // Failed ones too.
  uint32_t readers = 0;
  bool filling = false;
  bool prefetched = false;
  std::array<AccessPattern, kPrefetchKinds.size()> patterns;

 private:
  // Hashes and compares ordinals as the names that they stand for.
  struct ByName {
    using is_transparent = void;
    std::string_view name(Ordinal ordinal) const { return (*scan)[ordinal].name; }
    static std::string_view name(std::string_view text) { return text; }
    size_t operator()(auto key) const { return absl::Hash<std::string_view>()(name(key)); }
    bool operator()(auto a, auto b) const { return name(a) == name(b); }
    const DirScan* scan;
  };

  struct Ranking {
    Ordinal from = 0;
    std::vector<uint32_t> offset_by_rank;
    std::vector<uint32_t> rank_by_offset;
  };

  void append(Entry entry);
  void count_spelling(std::string_view name, int change);
  void note_unlisted_change(std::string_view name);
  void set_type(Ordinal ordinal, FileType type);
  void charge(int64_t bytes);

  std::atomic<uint64_t>& total_bytes_;
  uint64_t bytes_ = 0;
  std::deque<Entry> entries_;
  absl::flat_hash_set<Ordinal, ByName, ByName> index_;   // The latest entry of each name.
  absl::flat_hash_set<uint64_t> trimmed_before_listed_;  // Hashes of names.
  // These two are by the checksums of folded names. The first counts entries that folding changes.
  absl::flat_hash_map<uint64_t, uint32_t> unfolded_;
  absl::flat_hash_set<uint64_t> changed_before_listed_;
  std::array<Ranking, kOrders.size()> rankings_;
  std::array<std::vector<Ordinal>, kOrders.size()> subdirectories_;
  Ordinal first_ = 0;
  uint64_t removed_ = 0;
  uint32_t additions_ = 0;
  bool complete_ = false;
  bool ambiguous_ = false;
};

}  // namespace bigdir::proxy
