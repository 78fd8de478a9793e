#include "fs/proxy/prefetcher.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxWalks = 4;
constexpr size_t kHitsToDetectPattern = 4;
// An access at most this many entries after the last can still be sequential.
constexpr uint64_t kMaxStride = 64;
constexpr uint64_t kEntriesCheapToSort = 256;
constexpr uint32_t kAscentsWorthASort = 6;
constexpr size_t kMaxXattrQueries = 12;
constexpr uint64_t kMaxXattrQueryAge = 256;

}  // namespace

// Each limit keeps prefetched data to a small part of the memory, so that it is not evicted before
// it is used.
Prefetcher::Prefetcher(const ProxyOptions& options, Cache& cache, Submit submit)
    : reads_ahead_(options.read_ahead),
      enabled_(options.read_ahead && options.stale > Duration::zero()),
      memory_bytes_(options.memory_bytes),
      max_entries_ahead_(std::min<uint64_t>(16384, memory_bytes_ / 2048)),
      max_contents_bytes_(std::min(128 * kKiB, memory_bytes_ / 128)),
      max_unused_readdirplus_(
          std::min<uint64_t>(128 * 1024, memory_bytes_ / 3 / InodeTable::kInodeBytes)),
      max_directories_(kListingsPerThread * options.threads),
      max_windows_{
          std::min<size_t>(kStatsPerThread * options.threads, max_unused_readdirplus_ / 4),
          std::min<size_t>(kContentsPerThread * options.threads,
                           memory_bytes_ / 8 / max_contents_bytes_),
          std::min<size_t>(kStatsPerThread * options.threads, max_unused_readdirplus_ / 4)},
      cache_(cache),
      submit_(std::move(submit)),
      walks_(kMaxWalks) {}

void Prefetcher::on_lookup(CachedInode& directory, std::string_view name) {
  if (!enabled_) return;
  watch_name_order(directory, name);
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  const std::optional<Ordinal> ordinal = scan ? scan->find(name) : std::nullopt;
  if (!ordinal) return;
  if ((*scan)[*ordinal].type != FileType::kDirectory) unused_readdirplus_ = 0;
  const DirState::Dentry* child = InodeTable::child(directory, name);
  const bool expired_unused =
      child != nullptr && child->inode->prefetched && !cache_.is_fresh(*child->inode);
  record_access(PrefetchKind::kAttributes, directory, *scan, *ordinal, expired_unused);
}

void Prefetcher::on_read_link() { target_credit_ = kMaxStride; }

void Prefetcher::on_open(CachedInode& file) {
  record_file_access(
      PrefetchKind::kContents, file,
      file.file_state && file.file_state->prefetched && !cache_.fresh_contents(file));
}

void Prefetcher::on_get_xattr(CachedInode& inode, std::string_view name) {
  if (inode.has_writers()) return;
  const FileType type = inode.attr.type();
  std::erase_if(xattr_queries_, [&](const XattrQuery& query) {
    return (query.type == type && query.name == name) ||
           xattrs_asked_ - query.last_asked > kMaxXattrQueryAge;
  });
  if (xattr_queries_.size() == kMaxXattrQueries) xattr_queries_.erase(xattr_queries_.begin());
  xattr_queries_.push_back({type, std::string(name), ++xattrs_asked_});
  record_file_access(PrefetchKind::kXattrs, inode,
                     inode.xattrs && inode.xattrs->prefetched && !cache_.is_fresh(inode));
}

std::vector<std::string> Prefetcher::missing_xattrs(const CachedInode& inode) const {
  std::vector<std::string> names;
  for (const XattrQuery& query : xattr_queries_) {
    if (query.type == inode.attr.type() && !cache_.fresh_xattr(inode, query.name)) {
      names.push_back(query.name);
    }
  }
  return names;
}

void Prefetcher::record_file_access(PrefetchKind kind, CachedInode& file, bool expired_unused) {
  if (!enabled_ || file.names.empty()) return;
  const CachedInode::Name& name = file.names.back();
  const std::shared_ptr<DirScan> scan = name.parent->dir_state->latest_scan.lock();
  if (const std::optional<Ordinal> ordinal = scan ? scan->find(name.text) : std::nullopt) {
    record_access(kind, *name.parent, *scan, *ordinal, expired_unused);
  }
}

// git and rsync look up sorted names that they have not listed here. One batch of a listing then
// saves many lookups.
void Prefetcher::watch_name_order(CachedInode& directory, std::string_view name) {
  constexpr uint32_t kThreshold = 12;
  constexpr uint32_t kCostOfListing = 3;
  DirState& state = *directory.dir_state;
  ++lookups_;
  if (state.last_lookup != 0 && name != state.last_looked_up) {
    const bool ascends = name > state.last_looked_up && lookups_ - state.last_lookup <= kMaxStride;
    name_order_credit_ =
        ascends ? std::min<uint32_t>(name_order_credit_ + 1, kMaxStride) : name_order_credit_ / 2;
  }
  state.last_looked_up = name;
  state.last_lookup = lookups_;
  if (name_order_credit_ >= kThreshold && state.latest_scan.expired() &&
      cache_.fresh_child(directory, name) == nullptr) {
    name_order_credit_ -= kCostOfListing;
    submit_({PrefetchTask::kFirstEntries, directory.ino()});
  }
}

void Prefetcher::record_access(PrefetchKind kind, CachedInode& directory, DirScan& scan,
                               Ordinal ordinal, bool expired_unused) {
  AccessPattern& pattern = scan.patterns[raw(kind)];
  if (pattern.last == ordinal) return;
  // Every walk looks up its subdirectories, which predicts nothing about its files.
  const auto walk =
      scan[ordinal].type == FileType::kDirectory ? walks_.end() : walk_through(directory.ino());
  ReadaheadWindow& window = walk != walks_.end() ? walk->use(kind) : pattern.window;
  const std::optional<Order> order = detect_order(kind, directory, scan, window.order, ordinal);
  const bool turned_back = !order || (pattern.last && *pattern.last >= scan.first() &&
                                      scan.precedes(*order, ordinal, *pattern.last));
  pattern.last = ordinal;
  if (turned_back || expired_unused) pattern.prefetched_ranks = 0;
  if (!order) return window.miss();
  window.order = *order;
  if (expired_unused) {
    window.miss();
  } else {
    window.hit(kHitsToDetectPattern, max_windows_[raw(kind)]);
  }
  if (window.size() > 0) random_listings_ = 0;
  const uint64_t next = *scan.rank_of(*order, ordinal) + 1;
  prefetch_ranks(kind, directory, scan, *order, next, next + window.size());
}

std::optional<Order> Prefetcher::detect_order(PrefetchKind kind, CachedInode& directory,
                                              DirScan& scan, Order likely, Ordinal ordinal) {
  AccessPattern& pattern = scan.patterns[raw(kind)];
  for (const Order order : kOrders) {
    const bool ascends = pattern.last && *pattern.last >= scan.first() &&
                         scan.precedes(order, *pattern.last, ordinal);
    pattern.ascents[raw(order)] = ascends ? pattern.ascents[raw(order)] + 1 : 0;
  }
  if (comes_next(kind, directory, scan, likely, ordinal)) return likely;
  for (const Order order : kOrders) {
    if (order != likely && comes_next(kind, directory, scan, order, ordinal)) return order;
  }
  return std::nullopt;
}

bool Prefetcher::comes_next(PrefetchKind kind, CachedInode& directory, DirScan& scan, Order order,
                            Ordinal ordinal) {
  AccessPattern& pattern = scan.patterns[raw(kind)];
  if (!scan.rank_of(order, ordinal)) {
    // Each sort of a large directory needs twice the evidence of the one before in that order.
    if (scan.end() > kEntriesCheapToSort) {
      uint32_t& ascents = pattern.ascents[raw(order)];
      uint32_t& sorts = pattern.sorts[raw(order)];
      if (ascents < kAscentsWorthASort << std::min(sorts, 12U)) return false;
      ascents = 0;
      ++sorts;
    }
    scan.rank_around(order, ordinal);
    if (pattern.prefetched_order == order) pattern.prefetched_ranks = 0;
  }
  const uint64_t to = *scan.rank_of(order, ordinal);
  const std::optional<uint64_t> last =
      pattern.last ? scan.rank_of(order, *pattern.last) : std::nullopt;
  const uint64_t from = last && *last < to ? *last + 1 : 0;
  if (to - from > kMaxStride) return false;

  uint64_t skipped = 0;
  for (uint64_t rank = from; rank < to; ++rank) {
    const std::optional<Ordinal> between = scan.at_rank(order, rank);
    skipped += between && is_skipped(kind, directory, scan[*between]);
  }
  return skipped <= (from == 0 ? 0 : 1);
}

// An entry that the caller did not need to ask about does not count as skipped.
bool Prefetcher::is_skipped(PrefetchKind kind, const CachedInode& directory,
                            const DirScan::Entry& entry) const {
  if (entry.removed) return false;
  if (kind == PrefetchKind::kAttributes)
    return cache_.fresh_child(directory, entry.name) == nullptr;
  return entry.type == FileType::kRegular;
}

void Prefetcher::prefetch_ranks(PrefetchKind kind, CachedInode& directory, DirScan& scan,
                                Order order, uint64_t from, uint64_t to) {
  AccessPattern& pattern = scan.patterns[raw(kind)];
  if (std::exchange(pattern.prefetched_order, order) != order) pattern.prefetched_ranks = 0;
  for (uint64_t rank = std::max(from, pattern.prefetched_ranks); rank < to; ++rank) {
    const std::optional<Ordinal> ordinal = scan.at_rank(order, rank);
    if (!ordinal) return;
    pattern.prefetched_ranks = rank + 1;
    if (const std::optional<PrefetchTask::Action> action =
            missing(kind, directory, scan[*ordinal])) {
      submit_({*action, directory.ino(), scan[*ordinal].name});
    }
  }
}

std::optional<PrefetchTask::Action> Prefetcher::missing(PrefetchKind kind,
                                                        const CachedInode& directory,
                                                        const DirScan::Entry& entry) {
  if (entry.removed) return std::nullopt;
  const CachedInode* inode = cache_.fresh_child(directory, entry.name);
  if (kind == PrefetchKind::kXattrs) {
    const bool lacks = inode == nullptr || !missing_xattrs(*inode).empty();
    return lacks ? std::optional(PrefetchTask::kXattrs) : std::nullopt;
  }
  const bool has_contents = inode != nullptr && cache_.fresh_contents(*inode);
  if (kind == PrefetchKind::kContents) {
    const bool may_fit = (entry.type == FileType::kRegular || entry.type == kUnknownType) &&
                         (inode == nullptr || inode->attr.size <= max_contents_bytes_);
    return may_fit && !has_contents ? std::optional(PrefetchTask::kContents) : std::nullopt;
  }
  if (entry.type == FileType::kSymlink && target_credit_ > 0 && !has_contents) {
    --target_credit_;
    return PrefetchTask::kTarget;
  }
  return inode == nullptr ? std::optional(PrefetchTask::kAttributes) : std::nullopt;
}

std::list<WalkPredictor>::iterator Prefetcher::walk_through(Ino directory) {
  return std::ranges::find_if(walks_,
                              [&](const WalkPredictor& w) { return w.passes_through(directory); });
}

void Prefetcher::on_list(CachedInode& directory, const std::shared_ptr<DirScan>& scan,
                         bool expired_unused) {
  if (!enabled_) return;
  auto walk =
      directory.names.empty() ? walks_.end() : walk_through(directory.names.back().parent->ino());
  if (walk != walks_.end()) {
    walk->enter(directory, scan, expired_unused, max_directories_);
  } else {
    walk = walk_through(directory.ino());
    if (walk == walks_.end()) --walk;
    walk->start(directory, scan);
  }
  random_listings_ = walk->directories_ahead() > 0 ? 0 : random_listings_ + 1;
  walks_.splice(walks_.begin(), walks_, walk);
  prefetch_walk(*walk);
}

void Prefetcher::on_scan_grew(CachedInode& directory, DirScan& scan, Ordinal from) {
  for (Ordinal ordinal = from; reads_ahead_ && ordinal < scan.end(); ++ordinal) {
    if (scan[ordinal].type == kUnknownType) {
      submit_({PrefetchTask::kType, directory.ino(), scan[ordinal].name});
    }
  }
  if (!enabled_) return;
  if (scan.complete()) typical_scan_bytes_ = (3 * typical_scan_bytes_ + scan.bytes()) / 4;
  on_directory_found();
}

void Prefetcher::on_directory_found() {
  for (WalkPredictor& walk : walks_) prefetch_walk(walk);
}

// Prefetches the listings of the next directories, and the first files of those that are listed.
void Prefetcher::prefetch_walk(WalkPredictor& walk) {
  size_t directories = walk.directories_ahead();
  if (directories == 0) return;
  uint64_t scan_bytes = 0;
  std::array<uint64_t, kPrefetchKinds.size()> files{};
  for (const PrefetchKind kind : kPrefetchKinds) files[raw(kind)] = walk.window(kind).size();

  const auto prefetch_first_files = [&](CachedInode& directory, DirScan& scan) {
    for (const PrefetchKind kind : kPrefetchKinds) {
      const Order order = walk.window(kind).order;
      uint64_t& left = files[raw(kind)];
      if (!scan.patterns[raw(kind)].last && (scan.complete() || order == Order::kListed)) {
        prefetch_ranks(kind, directory, scan, order, 0, left);
      }
      left -= std::min(left, scan.end());
    }
  };

  CachedInode* const here = cache_.inodes.find(walk.position());
  if (const auto scan = here != nullptr ? here->dir_state->latest_scan.lock() : nullptr) {
    prefetch_first_files(*here, *scan);
  }
  walk.for_each_upcoming(cache_.inodes, [&](const WalkPredictor::Upcoming& next, bool& enough) {
    std::shared_ptr<DirScan> scan =
        next.inode != nullptr ? cache_.fresh_scan(*next.inode) : nullptr;
    if (scan) {
      prefetch_first_files(*next.inode, *scan);
    } else if (!std::exchange(next.entry.prefetched, true)) {
      submit_({PrefetchTask::kListing, next.parent.ino(), next.entry.name});
    }
    scan_bytes += scan && scan->complete() ? scan->bytes() : typical_scan_bytes_;
    enough = --directories == 0 || scan_bytes > memory_bytes_ / 4;
    return scan;
  });
}

uint64_t Prefetcher::entries_ahead(Ordinal position) const {
  constexpr uint64_t kAtFirst = 256;
  if (!reads_ahead_) return 0;
  return std::min(max_entries_ahead_, kAtFirst + 4 * std::min(position, max_entries_ahead_));
}

uint64_t Prefetcher::readdirplus_quota(Ordinal from) {
  // A caller that lists random directories uses no attributes. One that reads on in a large
  // directory may, but only after the source's client has dropped them, so fetch those anyway.
  constexpr uint64_t kMaxRandomListings = 4;
  if (!enabled_ || (from == 0 && random_listings_ > kMaxRandomListings)) return 0;
  if (readdirplus_backoff_ > 0) {
    --readdirplus_backoff_;
    return 0;
  }
  return max_unused_readdirplus_ - std::min(max_unused_readdirplus_, unused_readdirplus_);
}

void Prefetcher::on_readdirplus(uint64_t taken, bool was_slow) {
  constexpr uint32_t kMaxBackoff = 1024;
  unused_readdirplus_ += taken;
  last_readdirplus_backoff_ = was_slow ? std::min(4 * last_readdirplus_backoff_, kMaxBackoff) : 1;
  readdirplus_backoff_ = was_slow ? last_readdirplus_backoff_ : 0;
}

}  // namespace bigdir::proxy
