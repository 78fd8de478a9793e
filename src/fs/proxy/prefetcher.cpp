#include "fs/proxy/prefetcher.h"

#include <bit>
#include <numeric>

#include "base/hash.h"

namespace bigdir::proxy {
namespace {

// How far guesses reach, for each prefetch thread.
constexpr size_t kListingsPerThread = 32;
constexpr size_t kStatsPerThread = 32;
constexpr size_t kContentsPerThread = 16;
constexpr size_t kRenewalsPerThread = 4;

// A listing is worth one lookup for each of these in the directory's size.
constexpr uint64_t kDirectoryBytesPerMiss = 16 * kKiB;
constexpr size_t kMaxXattrQueries = 12;
constexpr uint64_t kMaxXattrQueryAge = 256;
// Callers who open more kinds of file than this want them all.
constexpr int kMaxSuffixes = 3;

uint64_t suffix_bit(std::string_view name) {
  return uint64_t{1} << checksum(name.substr(std::min(name.rfind('.'), name.size()))) % 64;
}

}  // namespace

// Each limit keeps prefetched data to a small part of the memory, so that it is not evicted before
// it is used.
Prefetcher::Prefetcher(const ProxyOptions& options, Cache& cache, Submit submit)
    : reads_ahead_(options.read_ahead),
      enabled_(options.read_ahead && options.stale > Duration::zero()),
      threads_(options.threads),
      max_entries_ahead_(std::min<uint64_t>(16384, options.memory_bytes / 2048)),
      max_contents_bytes_(std::min(128 * kKiB, options.memory_bytes / 128)),
      max_unused_readdirplus_(
          std::min<uint64_t>(128 * 1024, options.memory_bytes / 3 / InodeTable::kInodeBytes)),
      cache_(cache),
      submit_(std::move(submit)),
      predictors_{
          make_predictor(Use::kListing, std::min(kListingsPerThread * threads_,
                                                 options.memory_bytes / (64 * kKiB))),
          make_predictor(Use::kAttributes,
                         std::min(kStatsPerThread * threads_, max_unused_readdirplus_ / 4)),
          make_predictor(Use::kContents, std::min(kContentsPerThread * threads_,
                                                  options.memory_bytes / 8 / max_contents_bytes_)),
          make_predictor(Use::kXattrs,
                         std::min(kStatsPerThread * threads_, max_unused_readdirplus_ / 4)),
          make_predictor(Use::kTarget,
                         std::min(kStatsPerThread * threads_, max_unused_readdirplus_ / 4))},
      reopening_(kContentsPerThread * threads_) {}

Predictor Prefetcher::make_predictor(Use use, size_t reach) {
  return {use, reach, std::min(reach, kRenewalsPerThread * threads_), cache_,
          [this, use](const CachedInode& directory, const DirScan::Entry& entry) {
            return assess(use, directory, entry);
          }};
}

Predictor::Need Prefetcher::assess(Use use, const CachedInode& directory,
                                   const DirScan::Entry& entry) const {
  if (use == Use::kContents && std::popcount(suffixes_opened_) <= kMaxSuffixes &&
      (suffixes_opened_ & suffix_bit(entry.name)) == 0) {
    return Need::kUnlikely;
  }
  const DirState::Dentry* child = InodeTable::child(directory, entry.name);
  if (child == nullptr || !child->inode->exists()) return Need::kMissing;
  const CachedInode& inode = *child->inode;
  if (inode.has_writers()) return Need::kNothing;
  const auto lacking = [](bool was_guessed) {
    return was_guessed ? Need::kLapsed : Need::kMissing;
  };
  if (use == Use::kListing) {
    if (!inode.dir_state || cache_.fresh_scan(inode)) return Need::kNothing;
    const std::shared_ptr<DirScan> old = inode.dir_state->latest_scan.lock();
    return lacking(old && old->prefetched && !old->failure);
  }
  if (use == Use::kAttributes || use == Use::kXattrs) {
    if (cache_.fresh_child(directory, entry.name) == nullptr) return lacking(inode.prefetched);
    return use == Use::kAttributes || missing_xattrs(inode).empty() ? Need::kNothing
                                                                    : Need::kMissing;
  }
  if (inode.attr.size > max_contents_bytes_ || cache_.fresh_contents(inode)) return Need::kNothing;
  if (!inode.file_state || !inode.file_state->contents) return Need::kMissing;
  if (inode.file_state->loading) return Need::kNothing;
  return inode.file_state->prefetched ? Need::kLapsed : Need::kOld;
}

void Prefetcher::record(Use use, CachedInode& inode, bool missed, uint32_t evidence) {
  if (!enabled_ || inode.names.empty()) return;
  predictor(use).record(*inode.names.back().parent, inode.names.back().text, missed, evidence);
  fill_threads();
}

void Prefetcher::on_lookup(CachedInode& directory, std::string_view name, bool missed) {
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  if (!enabled_ || !scan) return;
  const std::optional<Ordinal> ordinal = scan->find(name);
  Predictor& attributes = predictor(Use::kAttributes);
  if (ordinal && (*scan)[*ordinal].type == FileType::kDirectory) {
    // It may be a mere step of a path.
    if (!attributes.has_guessed((*scan)[*ordinal]) && !(missed && scan->visited)) return;
  } else {
    if (ordinal) unused_readdirplus_ = 0;
    if (attributes.pays() && !std::exchange(scan->visited, true)) {
      note_lookups_in(directory);
    }
  }
  if (ordinal) attributes.record(directory, name, missed);
  fill_threads();
}

void Prefetcher::on_listed_attributes(CachedInode& directory, const DirScan::Entry& entry) {
  if (!predictor(Use::kAttributes).has_guessed(entry)) return;
  predictor(Use::kAttributes).record(directory, entry.name, false);
  fill_threads();
}

// git, compilers and programs that create files look up names that they have not listed. One
// listing answers all of those, and the failed ones too.
void Prefetcher::on_file_fetched(CachedInode& directory, std::string_view name) {
  if (!enabled_) return;
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  if (!scan || !scan->find(name)) predictor(Use::kAttributes).record(directory, name, true);
  if (wants_attributes()) consider_listing(directory, 1);
  fill_threads();
}

void Prefetcher::consider_listing(CachedInode& directory, uint32_t min_misses) {
  DirState& state = *directory.dir_state;
  if (++state.misses < min_misses + directory.attr.size / kDirectoryBytesPerMiss ||
      cache_.fresh_scan(directory)) {
    return;
  }
  // A new scan would end before the old one, which still tells what comes next.
  const std::shared_ptr<DirScan> old = state.latest_scan.lock();
  if (old && (old->end() > max_entries_ahead_ || (old->failure && cache_.now() < old->expires))) {
    return;
  }
  state.misses = 0;
  submit({Use::kListing, directory.ino()});
  note_lookups_in(directory);
}

// That is as good as a listing by the caller, and is a use of the directory above.
void Prefetcher::note_lookups_in(CachedInode& directory) {
  if (directory.names.empty()) return;
  record(Use::kListing, directory, false, Payoff::kConvincing / 2);
  consider_listing(*directory.names.back().parent, 2);
}

void Prefetcher::on_read_link(CachedInode& link, bool missed) {
  record(Use::kTarget, link, missed);
}

void Prefetcher::on_open(CachedInode& file) {
  if (!enabled_ || file.ino() == last_opened_) return;
  FileState& state = file.ensure_file_state();
  state.requested = false;
  if (!predictor(Use::kContents).pays()) suffixes_opened_ = 0;
  if (!file.names.empty()) suffixes_opened_ |= suffix_bit(file.names.back().text);
  const CachedInode* const previous = cache_.inodes.find(std::exchange(last_opened_, file.ino()));
  const bool as_before = previous != nullptr &&
                         std::exchange(previous->file_state->opened_next, file.ino()) == file.ino();
  reopening_.record(as_before ? Payoff::kConvincing / 2 : 0, cache_.now());
  may_reopen_more_ = true;
  if (as_before) return fill_threads();
  // Bytes that only need revalidating are no sign that the caller has started over.
  const bool missed = !cache_.fresh_contents(file) && !state.loading &&
                      (state.contents ? state.prefetched : file.attr.size <= max_contents_bytes_);
  record(Use::kContents, file, missed);
}

std::optional<PrefetchTask> Prefetcher::next_reopened() {
  if (reopening_.credit() == 0 || !may_reopen_more_) return std::nullopt;
  const CachedInode* file = cache_.inodes.find(last_opened_);
  for (size_t step = 0; file != nullptr && step < kRenewalsPerThread * threads_; ++step) {
    file = cache_.inodes.find(file->file_state->opened_next);
    if (file == nullptr || file->names.empty() || file->has_writers() ||
        file->attr.size > max_contents_bytes_ || file->file_state->loading ||
        cache_.fresh_contents(*file) || std::exchange(file->file_state->requested, true)) {
      continue;
    }
    reopening_.spend();
    return PrefetchTask{Use::kContents, file->names.back().parent->ino(), file->names.back().text};
  }
  may_reopen_more_ = false;
  return std::nullopt;
}

void Prefetcher::on_get_xattr(CachedInode& inode, std::string_view name, bool missed) {
  if (inode.has_writers()) return;
  const FileType type = inode.attr.type();
  std::erase_if(xattr_queries_, [&](const XattrQuery& query) {
    return (query.type == type && query.name == name) ||
           xattrs_asked_ - query.last_asked > kMaxXattrQueryAge;
  });
  if (xattr_queries_.size() == kMaxXattrQueries) xattr_queries_.erase(xattr_queries_.begin());
  xattr_queries_.push_back({type, std::string(name), ++xattrs_asked_});
  // A second question about one file is not a second pass.
  record(Use::kXattrs, inode, missed && !(inode.xattrs && inode.xattrs->has_any(cache_.now())));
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

void Prefetcher::on_list(CachedInode& directory, bool missed) {
  record(Use::kListing, directory, missed);
  random_listings_ = predictor(Use::kListing).pays() ? 0 : random_listings_ + 1;
}

void Prefetcher::on_scan_grew(CachedInode& directory, DirScan& scan, Ordinal from) {
  for (Ordinal ordinal = from; reads_ahead_ && ordinal < scan.end(); ++ordinal) {
    if (scan[ordinal].type == kUnknownType) {
      submit({Use::kAttributes, directory.ino(), scan[ordinal].name, true});
    }
  }
  for (Predictor& each : predictors_) each.on_scan_grew(scan);
  fill_threads();
}

void Prefetcher::on_task_done(const PrefetchTask& task) {
  size_t& running = running_[raw(task.use)];
  running -= std::min<size_t>(running, 1);
  task.finds_type ? look_again() : fill_threads();
}

void Prefetcher::look_again() {
  for (Predictor& each : predictors_) each.look_again();
  fill_threads();
}

size_t Prefetcher::running() const { return std::reduce(running_.begin(), running_.end()); }

bool Prefetcher::submit(PrefetchTask task) {
  const Use use = task.use;
  const bool submitted = submit_(std::move(task));
  running_[raw(use)] += submitted;
  return submitted;
}

std::optional<PrefetchTask> Prefetcher::next_guess(Use use) {
  if (auto task = use == Use::kContents ? next_reopened() : std::nullopt) return task;
  std::optional<Predictor::Guess> guess = predictor(use).next();
  if (!guess) return std::nullopt;
  return PrefetchTask{use, guess->directory, std::move(guess->name)};
}

// A guess is chosen only when a thread is free for it, so none waits in a queue while callers move
// on. The thread goes to the Use that has the fewest.
void Prefetcher::fill_threads() {
  constexpr size_t kExhausted = SIZE_MAX;
  std::array<size_t, kUses> threads = running_;
  while (enabled_ && running() < threads_) {
    size_t* const fewest = std::ranges::min_element(threads);
    if (*fewest == kExhausted) return;
    std::optional<PrefetchTask> task = next_guess(static_cast<Use>(fewest - threads.data()));
    *fewest = task && submit(*std::move(task)) ? *fewest + 1 : kExhausted;
  }
}

uint64_t Prefetcher::entries_ahead(Ordinal position) const {
  constexpr uint64_t kAtFirst = 256;
  if (!reads_ahead_) return 0;
  return std::min(max_entries_ahead_, kAtFirst + 4 * std::min(position, max_entries_ahead_));
}

uint64_t Prefetcher::readdirplus_quota(Ordinal from, uint64_t wanted) {
  // A caller that lists random directories uses no attributes. One that reads on in a large
  // directory may, but only after the source's client has dropped them, so fetch those anyway.
  constexpr uint64_t kMaxRandomListings = 4;
  const bool is_random = from == 0 && random_listings_ > kMaxRandomListings;
  if (!enabled_ || (is_random && !wants_attributes())) return 0;
  if (readdirplus_backoff_ > 0 && !trusts_readdirplus()) {
    --readdirplus_backoff_;
    return 0;
  }
  const uint64_t quota = std::min(wanted, max_unused_readdirplus_ - unused_readdirplus_);
  unused_readdirplus_ += quota;
  return quota;
}

void Prefetcher::on_readdirplus(uint64_t left_out, uint64_t taken, uint64_t slow) {
  constexpr uint32_t kMaxBackoff = 1024;
  constexpr uint32_t kBatchesTrusted = 16;
  const bool was_slow = 2 * slow > taken;
  readdirplus_trust_ = slow < taken ? kBatchesTrusted : std::max(readdirplus_trust_, 1U) - 1;
  unused_readdirplus_ -= std::min(unused_readdirplus_, left_out);
  last_readdirplus_backoff_ = was_slow ? std::min(4 * last_readdirplus_backoff_, kMaxBackoff) : 1;
  readdirplus_backoff_ = was_slow ? last_readdirplus_backoff_ : 0;
}

}  // namespace bigdir::proxy
