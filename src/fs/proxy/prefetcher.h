#pragma once

#include <functional>

#include "fs/proxy/predictor.h"

namespace bigdir::proxy {

struct PrefetchTask {
  Use use;
  Ino directory;
  std::string name;  // Empty to list `directory` itself, for callers who look up names in it.
  bool finds_type = false;  // Of an entry that the source listed without one.
  uint64_t tick = 0;
};

// Is told what callers do, and keeps the prefetch threads busy with the best guesses. fetcher.h
// does the fetching. Guarded by ProxyState::mutex.
class Prefetcher {
 public:
  // False if the task was dropped. Otherwise `on_task_done` must follow.
  using Submit = std::function<bool(PrefetchTask)>;

  Prefetcher(const ProxyOptions& options, Cache& cache, Submit submit);

  // What callers are about to do.
  void on_lookup(CachedInode& directory, std::string_view name, bool missed);
  void on_read_link(CachedInode& link, bool missed);
  void on_open(CachedInode& file);
  void on_get_xattr(CachedInode& inode, std::string_view name, bool missed);
  void on_list(CachedInode& directory, bool missed);
  // A caller's lookup had to ask the source, and found a file or nothing.
  void on_file_fetched(CachedInode& directory, std::string_view name);
  // A listing gave these attributes, so no lookup will follow.
  void on_listed_attributes(CachedInode& directory, const DirScan::Entry& entry);

  void on_scan_grew(CachedInode& directory, DirScan& scan, Ordinal from);
  // The cache has gained something that guesses may have waited for.
  void look_again();
  void on_task_done(const PrefetchTask& task);
  // The running tasks may never end.
  void abandon_running() { running_ = {}; }
  bool is_idle() const { return running() == 0; }

  // The extended attributes recently asked of this type of file that are not cached for this one.
  std::vector<std::string> missing_xattrs(const CachedInode& inode) const;

  // How many entries to have ready for a reader that has taken `position` of them.
  uint64_t entries_ahead(Ordinal position) const;
  uint64_t max_entries_ahead() const { return max_entries_ahead_; }
  uint64_t max_contents_bytes() const { return max_contents_bytes_; }

  // NFS, GlusterFS, SMB and SFTP send attributes with a listing (readdirplus), and their clients
  // keep them for a moment, so a prompt stat costs no round trip. This is how many of `wanted`
  // entries from `from` on to stat.
  uint64_t readdirplus_quota(Ordinal from, uint64_t wanted);
  void on_readdirplus(uint64_t left_out, uint64_t taken, uint64_t slow);
  // A client that is busy with prefetches often looks slow even where it asks no server. This says
  // that attributes are wanted, and have lately come with listings.
  bool trusts_readdirplus() const { return wants_attributes() && readdirplus_trust_ > 0; }

 private:
  using Need = Predictor::Need;

  struct XattrQuery {
    FileType type;
    std::string name;
    uint64_t last_asked;  // Its sequence number among all queries.
  };

  Predictor& predictor(Use use) { return predictors_[raw(use)]; }
  bool wants_attributes() const { return predictors_[raw(Use::kAttributes)].pays(); }
  Predictor make_predictor(Use use, size_t reach);
  Need assess(Use use, const CachedInode& directory, const DirScan::Entry& entry) const;
  void record(Use use, CachedInode& inode, bool missed, uint32_t evidence = 0);
  void consider_listing(CachedInode& directory, uint32_t min_misses);
  void note_lookups_in(CachedInode& directory);

  size_t running() const;
  std::optional<PrefetchTask> next_guess(Use use);
  std::optional<PrefetchTask> next_reopened();
  bool submit(PrefetchTask task);
  void fill_threads();

  const bool reads_ahead_;
  const bool enabled_;  // With stale=0 only entries are read ahead: nothing else is kept.
  const size_t threads_;
  const uint64_t max_entries_ahead_;
  const uint64_t max_contents_bytes_;
  const uint64_t max_unused_readdirplus_;
  Cache& cache_;
  const Submit submit_;

  std::array<Predictor, kUses> predictors_;
  std::array<size_t, kUses> running_{};
  uint64_t suffixes_opened_ = 0;  // A bit for each, by its hash.

  // A file's neighbours in time are those that were opened after it before.
  Payoff reopening_;
  Ino last_opened_ = kNoIno;
  bool may_reopen_more_ = false;

  std::vector<XattrQuery> xattr_queries_;  // The latest comes last.
  uint64_t xattrs_asked_ = 0;
  uint64_t unused_readdirplus_ = 0;
  uint64_t random_listings_ = 0;  // Since guesses last paid.
  uint32_t readdirplus_trust_ = 0;
  uint32_t readdirplus_backoff_ = 0;
  uint32_t last_readdirplus_backoff_ = 1;
};

}  // namespace bigdir::proxy
