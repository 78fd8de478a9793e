#include "fs/proxy/fetcher.h"

#include "base/wait.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxQueuedPrefetches = 8192;
// Each holds a descriptor, here and perhaps on a server that allows 1,024.
constexpr size_t kMaxStreamsToClose = 512;
// A slower stat went to the server: a client answers from its own cache in microseconds.
constexpr Duration kRoundTrip = std::chrono::microseconds(100);
constexpr size_t kReaddirplusBatch = 128;
constexpr Duration kLongestTurn = std::chrono::milliseconds(100);

// A request to the source that holds no path lock.
struct Fetch {
  Ino directory;
  std::string name;
  Location location;
  FetchStart since;
};

bool wants_more(const DirScan& scan) {
  return scan.stream && !scan.filling && !scan.failure && scan.end() <= scan.fill_limit;
}

// With an empty name, it is for the directory itself.
std::optional<Fetch> start_fetch(ProxyState& proxy, Ino directory, std::string_view name)
    REQUIRES(proxy.mutex) {
  const CachedInode* inode = proxy.stopping ? nullptr : proxy.cache.inodes.find(directory);
  if (inode == nullptr) return std::nullopt;
  const InodeTable& inodes = proxy.cache.inodes;
  std::optional<Location> location =
      name.empty() ? inodes.locate(*inode) : inodes.locate_name(*inode, name);
  if (!location) return std::nullopt;
  return Fetch{directory, std::string(name), *std::move(location), proxy.cache.begin_fetch()};
}

// The directory, unless a change overlapped the fetch, whose answer must then be dropped.
CachedInode* validate(ProxyState& proxy, const Fetch& fetch) REQUIRES(proxy.mutex) {
  CachedInode* const directory = proxy.cache.inodes.find(fetch.directory);
  const bool valid = directory != nullptr &&
                     !proxy.path_locks.is_locked_exclusive(folded_path(fetch.location.path)) &&
                     proxy.cache.path_unchanged(*directory, fetch.name, fetch.since);
  return valid ? directory : nullptr;
}

CachedInode* store_fetched(ProxyState& proxy, const Fetch& fetch, const Result<SourceAttr>& found)
    REQUIRES(proxy.mutex) {
  CachedInode* const directory = validate(proxy, fetch);
  if (directory == nullptr) return nullptr;
  if (found.code() == ENOENT) proxy.cache.store_negative(*directory, fetch.name, fetch.since);
  return found.ok() ? &proxy.cache.store_name(*directory, fetch.name, *found, fetch.since)
                    : nullptr;
}

Result<SourceAttr> prefetch_attributes(ProxyState& proxy, const PrefetchTask& task) {
  const Lock lock(proxy.mutex);
  const std::optional<Fetch> fetch = start_fetch(proxy, task.directory, task.name);
  if (!fetch) return Error(Error::kCancelled);
  if (const CachedInode* known = proxy.cache.fresh_child(proxy.inode(task.directory), task.name)) {
    return known->attr;
  }
  if (const auto* old = InodeTable::child(proxy.inode(task.directory), task.name)) {
    if (old->expires == DirState::Dentry::kInDoubt) return Error(Error::kCancelled);
    old->inode->prefetched = false;
  }
  ++proxy.counters.prefetches;
  const auto found = proxy.unlocked([&] { return proxy.source->stat(fetch->location); });
  CachedInode* const inode = store_fetched(proxy, *fetch, found);
  if (inode == nullptr) return Error(Error::kCancelled);
  inode->prefetched = true;
  return inode->attr;
}

void prefetch_target(ProxyState& proxy, const PrefetchTask& task, const SourceAttr& link) {
  const Lock lock(proxy.mutex);
  std::optional<Fetch> fetch = start_fetch(proxy, task.directory, task.name);
  if (!fetch) return;
  ++proxy.counters.prefetches;
  fetch->location.inode_id = link.id;
  auto target = proxy.unlocked([&] { return proxy.source->read_link(fetch->location); });
  const CachedInode* directory = validate(proxy, *fetch);
  CachedInode* const inode =
      directory != nullptr ? proxy.cache.fresh_child(*directory, task.name) : nullptr;
  if (!target.ok() || inode == nullptr || inode->ino() != link.ino) return;
  proxy.cache.store_contents(*inode, target.take(), fetch->since);
  inode->ensure_file_state().prefetched = true;
}

void prefetch_xattrs(ProxyState& proxy, const PrefetchTask& task, const SourceAttr& file) {
  const Lock lock(proxy.mutex);
  std::optional<Fetch> fetch = start_fetch(proxy, task.directory, task.name);
  CachedInode* inode = proxy.cache.inodes.find(file.ino);
  if (!fetch || inode == nullptr) return;
  const std::vector<std::string> names = proxy.prefetcher.missing_xattrs(*inode);
  proxy.counters.prefetches += !names.empty();
  fetch->location.inode_id = file.id;
  for (const std::string& name : names) {
    const auto answer =
        proxy.unlocked([&] { return proxy.source->get_xattr(fetch->location, name); });
    inode = proxy.cache.inodes.find(file.ino);
    if (inode == nullptr || validate(proxy, *fetch) == nullptr) return;
    proxy.cache.store_xattr(*inode, name, answer, fetch->since);
    if (inode->xattrs) inode->xattrs->prefetched = true;
  }
}

// Reads the file, unless its attributes show that the cached bytes are still right.
bool load_contents(ProxyState& proxy, const Fetch& fetch, CachedInode& inode, SourceFile& file)
    REQUIRES(proxy.mutex) {
  const bool has_bytes = inode.file_state->contents != nullptr;
  const Result<SourceAttr> found = proxy.unlocked([&] { return file.stat(has_bytes); });
  if (store_fetched(proxy, fetch, found) != &inode) return false;
  if (proxy.cache.revalidate_contents(inode, fetch.since)) return true;
  if (found->size > proxy.prefetcher.max_contents_bytes()) return false;
  const uint32_t version = inode.version;
  // One byte more, to notice a file that is longer than its size says.
  Result<std::string> bytes = proxy.unlocked([&] { return file.read(0, found->size + 1); });
  if (!bytes.ok() || bytes->size() != inode.attr.size || inode.version != version ||
      validate(proxy, fetch) == nullptr || !proxy.cache.is_fresh(inode)) {
    return false;
  }
  proxy.cache.store_contents(inode, bytes.take(), fetch.since);
  return true;
}

void prefetch_contents(ProxyState& proxy, const PrefetchTask& task, const Attr& file) {
  const Lock lock(proxy.mutex);
  const std::optional<Fetch> fetch = start_fetch(proxy, task.directory, task.name);
  CachedInode* const inode = proxy.cache.inodes.find(file.ino);
  if (!fetch || inode == nullptr || file.size > proxy.prefetcher.max_contents_bytes() ||
      validate(proxy, *fetch) == nullptr) {
    return;
  }
  FileState& state = inode->ensure_file_state();
  if (state.loading || state.opened_tick > task.tick || proxy.cache.fresh_contents(*inode)) return;
  state.loading = true;
  state.prefetched = false;
  proxy.cache.inodes.retain(*inode);
  ++proxy.counters.prefetches;
  auto opened = proxy.unlocked([&] { return proxy.source->open(fetch->location, O_RDONLY); });
  if (opened.ok()) {
    state.prefetched = load_contents(proxy, *fetch, *inode, **opened);
    state.requested &= !state.prefetched;
    proxy.unlocked([&] { return *opened = nullptr; });
  }
  state.loading = false;
  proxy.cache.inodes.release(*inode, 1);
  proxy.progress.notify_all();
}

std::vector<std::string> readdirplus_names(ProxyState& proxy, const CachedInode& directory,
                                           const DirScan& scan, Ordinal from)
    REQUIRES(proxy.mutex) {
  std::vector<std::string> names;
  for (Ordinal ordinal = from; ordinal < scan.end(); ++ordinal) {
    const DirScan::Entry& entry = scan[ordinal];
    if (entry.type != kUnknownType && !entry.removed &&
        proxy.cache.fresh_child(directory, entry.name) == nullptr) {
      names.push_back(entry.name);
    }
  }
  if (!names.empty()) names.resize(proxy.prefetcher.readdirplus_quota(from, names.size()));
  return names;
}

void take_readdirplus(ProxyState& proxy, Ino ino, SourceDirectory& stream,
                      const std::vector<std::string>& names, bool is_patient)
    REQUIRES(proxy.mutex) {
  size_t taken = 0;
  size_t slow = 0;
  // Some slow calls are allowed, since a preempted thread looks slow too.
  const auto is_cheap = [&] { return is_patient || slow < 3 + taken / 16; };
  while (taken < names.size() && is_cheap()) {
    const std::optional<Fetch> fetch = start_fetch(proxy, ino, "");
    if (!fetch) return;
    const size_t first = taken;
    std::vector<Result<SourceAttr>> found;
    proxy.mutex.unlock();
    for (; taken < names.size() && found.size() < kReaddirplusBatch && is_cheap(); ++taken) {
      const Duration start = proxy.environment.uptime();
      found.push_back(stream.stat(names[taken]));
      slow += proxy.environment.uptime() - start > kRoundTrip;
    }
    proxy.mutex.lock();
    for (size_t i = 0; i < found.size(); ++i) {
      const std::string& name = names[first + i];
      CachedInode* const inode = store_fetched(
          proxy, {ino, name, {join_path(fetch->location.path, name)}, fetch->since}, found[i]);
      if (inode != nullptr) inode->from_readdirplus = true;
    }
    proxy.counters.prefetches += found.size();
    proxy.cache.inodes.shrink();
    proxy.progress.notify_all();
  }
  proxy.prefetcher.on_readdirplus(names.size() - taken, taken, slow);
}

// Side by side, such batches would all end late, and the link would be idle until then.
void take_readdirplus_in_turn(ProxyState& proxy, Ino ino, SourceDirectory& stream,
                              const std::vector<std::string>& names) REQUIRES(proxy.mutex) {
  const uint64_t turn = proxy.turns_begun++;
  const auto has_come = [&] {
    proxy.mutex.assume_held();
    return proxy.turns_ended >= turn;
  };
  (void)wait_until(proxy.progress, proxy.mutex, has_come, kLongestTurn);
  take_readdirplus(proxy, ino, stream, names, true);
  proxy.turns_ended = std::max(proxy.turns_ended, turn + 1);
}

// Another thread reads the next batch while this one takes the attributes that came with it.
void read_batch(ProxyState& proxy, Ino ino, const std::shared_ptr<DirScan>& scan)
    REQUIRES(proxy.mutex) {
  if (proxy.stopping || !wants_more(*scan)) return;
  scan->filling = true;
  const std::shared_ptr<SourceDirectory> stream = scan->stream;
  const size_t buffer_bytes = std::min(128 * kKiB, proxy.options.memory_bytes / 64);
  auto batch = proxy.unlocked([&] { return stream->read(buffer_bytes); });
  scan->filling = false;
  ++scan->batches_read;
  proxy.progress.notify_all();
  if (!batch.ok()) {
    scan->failure = batch.error();
    return;
  }
  const Ordinal from = scan->end();
  scan->extend(batch.take());
  if (scan->complete()) {
    scan->stream = nullptr;
    if (!proxy.prefetcher.is_idle()) proxy.streams_to_close.push_back(stream);
    if (proxy.streams_to_close.size() > kMaxStreamsToClose) proxy.streams_to_close.pop_front();
  }
  CachedInode* const directory = proxy.cache.inodes.find(ino);
  if (directory == nullptr || proxy.stopping) return;
  start_filling(proxy, ino, scan);
  if (scan->readers == 0 && !wants_more(*scan)) proxy.cache.inodes.park_scan(*directory, scan);
  const std::vector<std::string> names = readdirplus_names(proxy, *directory, *scan, from);
  const bool is_patient = names.size() <= kFewEntries && proxy.prefetcher.trusts_readdirplus();
  for (size_t i = 0; is_patient && i < names.size(); ++i) {
    (*scan)[*scan->find(names[i])].guessed |= 1U << raw(Use::kAttributes);
  }
  scan->stats_under_way += !names.empty();
  proxy.prefetcher.on_scan_grew(*directory, *scan, from);
  proxy.cache.inodes.shrink();
  if (names.empty()) return;
  if (is_patient) {
    take_readdirplus_in_turn(proxy, ino, *stream, names);
  } else {
    take_readdirplus(proxy, ino, *stream, names, false);
  }
  --scan->stats_under_way;
  proxy.prefetcher.look_again();
  proxy.progress.notify_all();
}

void prefetch_listing(ProxyState& proxy, Ino ino, bool is_for_lookups) {
  const Lock lock(proxy.mutex);
  const std::optional<Fetch> fetch = start_fetch(proxy, ino, "");
  if (!fetch) return;
  CachedInode& directory = proxy.inode(ino);
  const auto is_open = [](const std::weak_ptr<DirScan>& weak) {
    const std::shared_ptr<DirScan> other = weak.lock();
    return other && other->readers > 0;
  };
  if (proxy.cache.fresh_scan(directory) ||
      std::ranges::any_of(directory.dir_state->scans, is_open)) {
    return;
  }
  ++proxy.counters.prefetches;
  const std::shared_ptr<DirScan> scan = proxy.cache.inodes.add_scan(directory);
  proxy.cache.begin_scan(directory, scan);
  scan->prefetched = true;
  scan->visited = is_for_lookups;
  scan->fill_limit = proxy.prefetcher.max_entries_ahead();
  auto stream = proxy.unlocked([&] { return open_stream(proxy, fetch->location); });
  if (stream.ok() && validate(proxy, *fetch) != nullptr) {
    scan->stream = stream.take();
  } else {
    scan->failure = Error(Error::kCancelled);
  }
  proxy.progress.notify_all();
  read_batch(proxy, ino, scan);
}

void run_prefetch(ProxyState& proxy, const PrefetchTask& task) {
  if (task.name.empty()) return prefetch_listing(proxy, task.directory, true);
  const Result<SourceAttr> attr = prefetch_attributes(proxy, task);
  if (!attr.ok()) return;
  if (task.use == Use::kTarget && S_ISLNK(attr->mode)) prefetch_target(proxy, task, *attr);
  if (task.use == Use::kContents && S_ISREG(attr->mode)) prefetch_contents(proxy, task, *attr);
  if (task.use == Use::kXattrs && attr->mode != 0) prefetch_xattrs(proxy, task, *attr);
  if (task.use == Use::kListing && S_ISDIR(attr->mode)) prefetch_listing(proxy, attr->ino, false);
}

}  // namespace

bool submit_prefetch(ProxyState& proxy, PrefetchTask task) {
  if (proxy.stopping || proxy.prefetch_pool.unfinished() >= kMaxQueuedPrefetches) return false;
  task.tick = proxy.cache.begin_fetch().tick;
  // Listings go first, since nothing below a directory can be prefetched without its listing.
  const ThreadPool::Priority priority =
      task.use == Use::kListing ? ThreadPool::kMedium : ThreadPool::kLow;
  ThreadPool::Task job = [&proxy, task = std::move(task)] {
    run_prefetch(proxy, task);
    const Lock lock(proxy.mutex);
    proxy.cache.inodes.shrink();
    proxy.prefetcher.on_task_done(task);
    if (!proxy.prefetcher.is_idle() || proxy.streams_to_close.empty()) return;
    proxy.request_pool.submit([streams = std::exchange(proxy.streams_to_close, {})] {});
  };
  proxy.prefetch_pool.submit(std::move(job), priority);
  return true;
}

void start_filling(ProxyState& proxy, Ino directory, const std::shared_ptr<DirScan>& scan) {
  if (proxy.stopping || !wants_more(*scan)) return;
  ThreadPool::Task job = [&proxy, directory, scan] {
    const Lock lock(proxy.mutex);
    read_batch(proxy, directory, scan);
  };
  (scan->readers > 0 ? proxy.request_pool : proxy.prefetch_pool)
      .submit(std::move(job), ThreadPool::kHigh);
}

Result<std::shared_ptr<SourceDirectory>> open_stream(ProxyState& proxy, const Location& location) {
  return proxy.close_on_pool<SourceDirectory>(TRY(proxy.source->open_directory(location)));
}

Status confirm_names(ProxyState& proxy, Ino ino) {
  std::vector<Fetch> fetches;
  {
    const Lock lock(proxy.mutex);
    for (const CachedInode::Name& name : proxy.inode(ino).names) {
      if (auto fetch = start_fetch(proxy, name.parent->ino(), name.text)) fetches.push_back(*fetch);
    }
  }
  Status confirmed;
  for (const Fetch& fetch : fetches) {
    const Result<SourceAttr> found = proxy.source->stat(fetch.location);
    // The caller cannot have used a name that we have no permission to reach.
    if (found.code() == EACCES) continue;
    if (!found.ok() && found.code() != ENOENT && !found.is(Error::kStale)) return found.error();
    const Lock lock(proxy.mutex);
    if (found.ok() && Cache::is_same_file(proxy.inode(ino), *found)) continue;
    confirmed = Error(Error::kStale);
    if (!found.is(Error::kStale)) {
      store_fetched(proxy, fetch, found);
    } else if (CachedInode* const directory = validate(proxy, fetch)) {
      proxy.cache.inodes.remove_name(*directory, fetch.name);
    }
  }
  return confirmed;
}

}  // namespace bigdir::proxy
