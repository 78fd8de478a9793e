#include "fs/proxy/fetcher.h"

#include "fs/proxy/name_folding.h"
#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxQueuedPrefetches = 8192;
// A client answers from its own cache in microseconds, and no server does in less than this.
constexpr Duration kRoundTrip = std::chrono::microseconds(100);
constexpr size_t kReaddirplusBatch = 128;

bool wants_more(const DirScan& scan) {
  return scan.stream && !scan.filling && !scan.failure && scan.end() <= scan.fill_limit;
}

}  // namespace

void Fetcher::launch(PrefetchTask task) {
  proxy_.mutex.assume_held();
  if (proxy_.stopping || proxy_.prefetch_pool.unfinished() >= kMaxQueuedPrefetches) return;
  task.tick = proxy_.cache.begin_fetch().tick;
  // Listings go first: until they are in, nothing below them can be guessed.
  const bool lists =
      task.action == PrefetchTask::kListing || task.action == PrefetchTask::kFirstEntries;
  ThreadPool::Task job = [this, task = std::move(task)] {
    run(task);
    const Lock lock(proxy_.mutex);
    proxy_.cache.inodes.shrink();
  };
  proxy_.prefetch_pool.submit(std::move(job), lists ? ThreadPool::kMedium : ThreadPool::kLow);
}

void Fetcher::run(const PrefetchTask& task) {
  if (task.action == PrefetchTask::kFirstEntries) return prefetch_listing(task.directory, 0);
  const Result<SourceAttr> attr = prefetch_attributes(task);
  if (!attr.ok()) return;
  if (task.action == PrefetchTask::kTarget && S_ISLNK(attr->mode)) prefetch_target(task, *attr);
  if (task.action == PrefetchTask::kContents && S_ISREG(attr->mode)) prefetch_contents(task, *attr);
  if (task.action == PrefetchTask::kXattrs && attr->mode != 0) prefetch_xattrs(task, *attr);
  if (task.action == PrefetchTask::kListing && S_ISDIR(attr->mode)) {
    prefetch_listing(attr->ino, std::numeric_limits<Ordinal>::max());
  }
  if (task.action == PrefetchTask::kType && S_ISDIR(attr->mode)) {
    const Lock lock(proxy_.mutex);
    proxy_.prefetcher.on_directory_found();
  }
}

std::optional<Fetcher::Fetch> Fetcher::begin(Ino directory, std::string_view name) {
  proxy_.mutex.assume_held();
  const CachedInode* inode = proxy_.stopping ? nullptr : proxy_.cache.inodes.find(directory);
  if (inode == nullptr) return std::nullopt;
  const InodeTable& inodes = proxy_.cache.inodes;
  std::optional<Location> location =
      name.empty() ? inodes.locate(*inode) : inodes.locate_name(*inode, name);
  if (!location) return std::nullopt;
  return Fetch{directory, std::string(name), *std::move(location), proxy_.cache.begin_fetch()};
}

CachedInode* Fetcher::accept(const Fetch& fetch) {
  proxy_.mutex.assume_held();
  CachedInode* const directory = proxy_.cache.inodes.find(fetch.directory);
  const bool valid = directory != nullptr &&
                     !proxy_.path_locks.is_locked_exclusive(folded_path(fetch.location.path)) &&
                     proxy_.cache.path_unchanged(*directory, fetch.name, fetch.since);
  return valid ? directory : nullptr;
}

CachedInode* Fetcher::store_name(const Fetch& fetch, const Result<SourceAttr>& found) {
  proxy_.mutex.assume_held();
  CachedInode* const directory = accept(fetch);
  if (directory == nullptr) return nullptr;
  if (found.code() == ENOENT) proxy_.cache.store_negative(*directory, fetch.name, fetch.since);
  return found.ok() ? &proxy_.cache.store_name(*directory, fetch.name, *found, fetch.since)
                    : nullptr;
}

Result<SourceAttr> Fetcher::prefetch_attributes(const PrefetchTask& task) {
  std::optional<Fetch> fetch;
  {
    const Lock lock(proxy_.mutex);
    fetch = begin(task.directory, task.name);
    if (!fetch) return Error(Error::kCancelled);
    if (const CachedInode* known =
            proxy_.cache.fresh_child(proxy_.inode(task.directory), task.name)) {
      return known->attr;
    }
    ++proxy_.counters.prefetches;
  }
  const Result<SourceAttr> found = proxy_.source->stat(fetch->location);
  const Lock lock(proxy_.mutex);
  CachedInode* const inode = store_name(*fetch, found);
  if (inode == nullptr) return Error(Error::kCancelled);
  inode->prefetched = true;
  return inode->attr;
}

void Fetcher::prefetch_target(const PrefetchTask& task, const SourceAttr& link) {
  std::optional<Fetch> fetch;
  {
    const Lock lock(proxy_.mutex);
    fetch = begin(task.directory, task.name);
    if (!fetch) return;
    ++proxy_.counters.prefetches;
  }
  fetch->location.inode_id = link.id;
  Result<std::string> target = proxy_.source->read_link(fetch->location);
  const Lock lock(proxy_.mutex);
  const CachedInode* directory = accept(*fetch);
  CachedInode* const inode =
      directory != nullptr ? proxy_.cache.fresh_child(*directory, task.name) : nullptr;
  if (!target.ok() || inode == nullptr || inode->ino() != link.ino) return;
  proxy_.cache.store_contents(*inode, target.take(), fetch->since);
  inode->ensure_file_state().prefetched = true;
}

void Fetcher::prefetch_xattrs(const PrefetchTask& task, const SourceAttr& file) {
  std::optional<Fetch> fetch;
  std::vector<std::string> names;
  {
    const Lock lock(proxy_.mutex);
    fetch = begin(task.directory, task.name);
    const CachedInode* const inode = proxy_.cache.inodes.find(file.ino);
    if (!fetch || inode == nullptr) return;
    names = proxy_.prefetcher.missing_xattrs(*inode);
    proxy_.counters.prefetches += !names.empty();
  }
  fetch->location.inode_id = file.id;
  for (const std::string& name : names) {
    const Result<std::string> answer = proxy_.source->get_xattr(fetch->location, name);
    const Lock lock(proxy_.mutex);
    CachedInode* const inode = proxy_.cache.inodes.find(file.ino);
    if (inode == nullptr || accept(*fetch) == nullptr) return;
    proxy_.cache.store_xattr(*inode, name, answer, fetch->since);
    if (inode->xattrs) inode->xattrs->prefetched = true;
  }
}

void Fetcher::prefetch_contents(const PrefetchTask& task, const Attr& file) {
  std::optional<Fetch> fetch;
  {
    const Lock lock(proxy_.mutex);
    fetch = begin(task.directory, task.name);
    CachedInode* const inode = proxy_.cache.inodes.find(file.ino);
    if (!fetch || inode == nullptr || file.size > proxy_.prefetcher.max_contents_bytes()) return;
    FileState& state = inode->ensure_file_state();
    if (state.loading || state.opened_tick > task.tick || proxy_.cache.fresh_contents(*inode))
      return;
    state.loading = true;
    proxy_.cache.inodes.retain(*inode);
    ++proxy_.counters.prefetches;
  }
  const Result<std::shared_ptr<SourceFile>> opened = proxy_.source->open(fetch->location, O_RDONLY);
  const Result<SourceAttr> found = opened.ok() ? (*opened)->stat() : opened.error();
  const bool fits = found.ok() && S_ISREG(found->mode) && found->size <= file.size;
  // One more, to notice a file that is longer than its size says.
  Result<std::string> bytes = fits ? (*opened)->read(0, found->size + 1) : Error(EFBIG);

  const Lock lock(proxy_.mutex);
  CachedInode& inode = proxy_.inode(file.ino);
  if (bytes.ok() && bytes->size() == found->size && store_name(*fetch, found) == &inode &&
      proxy_.cache.is_fresh(inode) && inode.attr.size == found->size &&
      inode.attr.mtime == found->mtime) {
    proxy_.cache.store_contents(inode, bytes.take(), fetch->since);
    inode.file_state->prefetched = true;
  }
  inode.file_state->loading = false;
  proxy_.cache.inodes.release(inode, 1);
  proxy_.progress.notify_all();
}

Result<std::shared_ptr<SourceDirectory>> Fetcher::open_directory(const Location& location) {
  return proxy_.close_on_pool<SourceDirectory>(TRY(proxy_.source->open_directory(location)));
}

void Fetcher::prefetch_listing(Ino ino, Ordinal fill_limit) {
  std::optional<Fetch> fetch;
  std::shared_ptr<DirScan> scan;
  {
    const Lock lock(proxy_.mutex);
    fetch = begin(ino, "");
    if (!fetch) return;
    CachedInode& directory = proxy_.inode(ino);
    const auto is_open = [](const std::weak_ptr<DirScan>& weak) {
      const std::shared_ptr<DirScan> other = weak.lock();
      return other && other->readers > 0;
    };
    if (proxy_.cache.fresh_scan(directory) ||
        std::ranges::any_of(directory.dir_state->scans, is_open)) {
      return;
    }
    ++proxy_.counters.prefetches;
    scan = proxy_.cache.begin_scan(directory, proxy_.cache.inodes.add_scan(directory));
    scan->prefetched = true;
    scan->fill_limit = std::min(fill_limit, proxy_.prefetcher.max_entries_ahead());
  }
  Result<std::shared_ptr<SourceDirectory>> stream = open_directory(fetch->location);
  {
    const Lock lock(proxy_.mutex);
    if (stream.ok() && accept(*fetch) != nullptr) {
      scan->stream = stream.take();
    } else {
      scan->failure = Error(Error::kCancelled);
    }
    proxy_.progress.notify_all();
  }
  fill(ino, scan);
}

void Fetcher::start_filling(Ino directory, const std::shared_ptr<DirScan>& scan) {
  proxy_.mutex.assume_held();
  if (proxy_.stopping || !wants_more(*scan)) return;
  ThreadPool::Task job = [this, directory, scan] { fill(directory, scan); };
  (scan->readers > 0 ? proxy_.request_pool : proxy_.prefetch_pool)
      .submit(std::move(job), ThreadPool::kHigh);
}

// Reads one batch. Another thread goes on to the next, while this one gleans.
void Fetcher::fill(Ino ino, const std::shared_ptr<DirScan>& scan) {
  std::shared_ptr<SourceDirectory> stream;
  {
    const Lock lock(proxy_.mutex);
    if (proxy_.stopping || !wants_more(*scan)) return;
    scan->filling = true;
    stream = scan->stream;
  }
  const size_t buffer_bytes = std::min(128 * kKiB, proxy_.options.memory_bytes / 64);
  Result<std::vector<SourceEntry>> batch = stream->read(buffer_bytes);
  std::vector<std::string> names;
  {
    const Lock lock(proxy_.mutex);
    scan->filling = false;
    ++scan->batches_read;
    proxy_.progress.notify_all();
    if (!batch.ok()) {
      scan->failure = batch.error();
      return;
    }
    const Ordinal from = scan->end();
    scan->extend(batch.take());
    if (scan->complete()) scan->stream = nullptr;
    CachedInode* const directory = proxy_.cache.inodes.find(ino);
    if (directory == nullptr || proxy_.stopping) return;
    start_filling(ino, scan);
    if (scan->readers == 0 && !wants_more(*scan)) proxy_.cache.inodes.park_scan(*directory, scan);
    names = readdirplus_names(*directory, *scan, from);
    proxy_.prefetcher.on_scan_grew(*directory, *scan, from);
    proxy_.cache.inodes.shrink();
  }
  take_readdirplus(ino, *stream, names);
}

std::vector<std::string> Fetcher::readdirplus_names(const CachedInode& directory,
                                                    const DirScan& scan, Ordinal from) {
  proxy_.mutex.assume_held();
  std::vector<std::string> names;
  const uint64_t allowed = from < scan.end() ? proxy_.prefetcher.readdirplus_quota(from) : 0;
  for (Ordinal ordinal = from; ordinal < scan.end() && names.size() < allowed; ++ordinal) {
    const DirScan::Entry& entry = scan[ordinal];
    if (entry.type != kUnknownType && proxy_.cache.fresh_child(directory, entry.name) == nullptr) {
      names.push_back(entry.name);
    }
  }
  return names;
}

void Fetcher::take_readdirplus(Ino ino, SourceDirectory& stream,
                               const std::vector<std::string>& names) {
  if (names.empty()) return;
  size_t taken = 0;
  size_t slow = 0;
  // A thread that loses its processor looks slow too, now and then.
  const auto pays = [&] { return slow < 3 + taken / 16; };
  while (taken < names.size() && pays()) {
    std::optional<Fetch> fetch;
    {
      const Lock lock(proxy_.mutex);
      fetch = begin(ino, "");
      if (!fetch) return;
    }
    const size_t first = taken;
    std::vector<Result<SourceAttr>> found;
    for (; taken < names.size() && found.size() < kReaddirplusBatch && pays(); ++taken) {
      const Duration start = proxy_.environment.uptime();
      found.push_back(stream.stat(names[taken]));
      slow += proxy_.environment.uptime() - start > kRoundTrip;
    }
    const Lock lock(proxy_.mutex);
    for (size_t i = 0; i < found.size(); ++i) {
      const std::string& name = names[first + i];
      CachedInode* const inode =
          store_name({ino, name, {join_path(fetch->location.path, name)}, fetch->since}, found[i]);
      if (inode != nullptr) inode->from_readdirplus = true;
    }
    proxy_.counters.prefetches += found.size();
    proxy_.cache.inodes.shrink();
  }
  const Lock lock(proxy_.mutex);
  proxy_.prefetcher.on_readdirplus(taken, 2 * slow > taken);
}

Status Fetcher::confirm_names(Ino ino) {
  std::vector<Fetch> fetches;
  {
    const Lock lock(proxy_.mutex);
    for (const CachedInode::Name& name : proxy_.inode(ino).names) {
      if (auto fetch = begin(name.parent->ino(), name.text)) fetches.push_back(*fetch);
    }
  }
  Status confirmed;
  for (const Fetch& fetch : fetches) {
    const Result<SourceAttr> found = proxy_.source->stat(fetch.location);
    // A name that may not be reached is not the one that the caller means.
    if (found.code() == EACCES) continue;
    if (!found.ok() && found.code() != ENOENT && !found.is(Error::kStale)) return found.error();
    const Lock lock(proxy_.mutex);
    if (found.ok() && Cache::is_same_file(proxy_.inode(ino), *found)) continue;
    confirmed = Error(Error::kStale);
    if (!found.is(Error::kStale)) {
      store_name(fetch, found);
    } else if (CachedInode* const directory = accept(fetch)) {
      proxy_.cache.inodes.remove_name(*directory, fetch.name);
    }
  }
  return confirmed;
}

}  // namespace bigdir::proxy
