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

// A listing with no more entries has all its attributes taken in one go.
inline constexpr uint64_t kFewEntries = 64;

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
    bool removed : 1 = false;
    bool may_be_listed : 1 = false;  // Added by this mount; the source may still list it.
    uint8_t used = 0;                // These two have a bit for each Use.
    uint8_t guessed = 0;
  };

  // A group's entries in an order. Valid until the scan next changes. Some may have been removed,
  // and the latest may be missing.
  class Sequence {
   public:
    size_t size() const { return sorted_ != nullptr ? sorted_->size() : scan_->entries_.size(); }
    Ordinal operator[](size_t rank) const {
      return sorted_ != nullptr ? (*sorted_)[turned(rank)] : scan_->first_ + turned(rank);
    }
    std::optional<size_t> rank_of(Ordinal ordinal) const;

   private:
    friend class DirScan;
    Sequence(const DirScan& scan, const std::vector<Ordinal>* sorted, Order order)
        : scan_(&scan), sorted_(sorted), order_(order) {}
    size_t turned(size_t rank) const { return order_.reversed ? size() - 1 - rank : rank; }

    const DirScan* scan_;
    const std::vector<Ordinal>* sorted_;  // Null for all entries as listed.
    Order order_;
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
  bool is_empty() const { return removed_ == end(); }
  bool has_attributes_soon() const { return stats_under_way > 0 && end() <= kFewEntries; }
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

  // These two count removed entries too.
  uint64_t size(Group group) const;
  uint64_t links() const { return links_; }
  // Whether `sequence` can give that order without a sort.
  bool is_sorted(Group group, SortKey key) const;
  Sequence sequence(Group group, Order order);

  // How the scan is being filled and used.
  std::shared_ptr<SourceDirectory> stream;
  std::optional<Error> failure;
  Duration expires{};
  Ordinal fill_limit = 0;     // Filling stops beyond this entry.
  uint64_t batches_read = 0;  // Failed ones too.
  uint32_t readers = 0;
  bool filling = false;
  bool prefetched = false;
  bool visited = false;          // Callers have listed it, or look up name after name in it.
  uint32_t stats_under_way = 0;  // Batches whose attributes are being taken, at little cost.
  std::array<Trail, kUses> trails;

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

  bool precedes(SortKey key, Ordinal a, Ordinal b) const;
  void unsort(std::vector<Ordinal>& sorted);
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
  std::vector<Ordinal> subdirectories_;
  std::array<std::array<std::vector<Ordinal>, 2>, kGroups> sorted_;  // By number, and by name.
  Ordinal first_ = 0;
  uint64_t removed_ = 0;
  uint64_t links_ = 0;
  uint32_t additions_ = 0;
  bool complete_ = false;
  bool ambiguous_ = false;
};

}  // namespace bigdir::proxy
