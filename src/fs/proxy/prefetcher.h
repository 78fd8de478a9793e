#pragma once

#include <functional>
#include <list>

#include "fs/proxy/walk_predictor.h"

namespace bigdir::proxy {

// The largest windows, for each prefetch thread. A listing is the most work, and a stat the least.
inline constexpr size_t kListingsPerThread = 8;
inline constexpr size_t kContentsPerThread = 2 * kListingsPerThread;
inline constexpr size_t kStatsPerThread = 2 * kContentsPerThread;

struct PrefetchTask {
  enum Action : uint8_t {
    kType,
    kAttributes,
    kTarget,  // And attributes.
    kContents,
    kXattrs,
    kListing,
    kFirstEntries,
  };

  Action action;
  Ino directory;
  std::string name;  // Empty for kFirstEntries, which lists `directory` itself.
  uint64_t tick = 0;
};

// Detects callers' access patterns and decides what to prefetch. fetcher.h does the fetching.
// Guarded by ProxyState::mutex.
class Prefetcher {
 public:
  using Submit = std::function<void(PrefetchTask)>;

  Prefetcher(const ProxyOptions& options, Cache& cache, Submit submit);

  // What callers are about to do.
  void on_lookup(CachedInode& directory, std::string_view name);
  void on_read_link();
  void on_open(CachedInode& file);
  void on_get_xattr(CachedInode& inode, std::string_view name);
  void on_list(CachedInode& directory, const std::shared_ptr<DirScan>& scan, bool expired_unused);

  void on_scan_grew(CachedInode& directory, DirScan& scan, Ordinal from);
  void on_directory_found();

  // The extended attributes recently asked of this type of file that are not cached for this one.
  std::vector<std::string> missing_xattrs(const CachedInode& inode) const;

  // How many entries to have ready for a reader that has taken `position` of them.
  uint64_t entries_ahead(Ordinal position) const;
  uint64_t max_entries_ahead() const { return max_entries_ahead_; }
  uint64_t max_contents_bytes() const { return max_contents_bytes_; }

  // NFS, GlusterFS and SMB send attributes with a listing (readdirplus), and their clients keep
  // them for a moment, so a prompt stat costs no round trip. This is how many of the entries from
  // `from` on to stat.
  uint64_t readdirplus_quota(Ordinal from);
  void on_readdirplus(uint64_t taken, bool was_slow);

 private:
  struct XattrQuery {
    FileType type;
    std::string name;
    uint64_t last_asked;  // Its sequence number among all queries.
  };

  void record_file_access(PrefetchKind kind, CachedInode& file, bool expired_unused);
  bool is_skipped(PrefetchKind kind, const CachedInode& directory,
                  const DirScan::Entry& entry) const;
  void record_access(PrefetchKind kind, CachedInode& directory, DirScan& scan, Ordinal ordinal,
                     bool expired_unused);
  std::optional<Order> detect_order(PrefetchKind kind, CachedInode& directory, DirScan& scan,
                                    Order likely, Ordinal ordinal);
  bool comes_next(PrefetchKind kind, CachedInode& directory, DirScan& scan, Order order,
                  Ordinal ordinal);
  void prefetch_ranks(PrefetchKind kind, CachedInode& directory, DirScan& scan, Order order,
                      uint64_t from, uint64_t to);
  std::optional<PrefetchTask::Action> missing(PrefetchKind kind, const CachedInode& directory,
                                              const DirScan::Entry& entry);
  void watch_name_order(CachedInode& directory, std::string_view name);
  void prefetch_walk(WalkPredictor& walk);
  std::list<WalkPredictor>::iterator walk_through(Ino directory);

  const bool reads_ahead_;
  const bool enabled_;  // With stale=0 only entries are read ahead: nothing else is kept.
  const uint64_t memory_bytes_;
  const uint64_t max_entries_ahead_;
  const uint64_t max_contents_bytes_;
  const uint64_t max_unused_readdirplus_;
  const size_t max_directories_;
  const std::array<size_t, kPrefetchKinds.size()> max_windows_;
  Cache& cache_;
  const Submit submit_;

  std::list<WalkPredictor> walks_;         // The most recently active first.
  std::vector<XattrQuery> xattr_queries_;  // The latest comes last.
  uint64_t xattrs_asked_ = 0;
  uint64_t typical_scan_bytes_ = 0;
  uint64_t lookups_ = 0;
  uint32_t name_order_credit_ = 0;
  uint32_t target_credit_ = 0;
  uint64_t unused_readdirplus_ = 0;
  uint64_t random_listings_ = 0;  // Since an access was last predicted.
  uint32_t readdirplus_backoff_ = 0;
  uint32_t last_readdirplus_backoff_ = 1;
};

}  // namespace bigdir::proxy
