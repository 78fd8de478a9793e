#include "fs/proxy/proxy_state.h"

#include <algorithm>

#include "base/blocking.h"
#include "base/wait.h"
#include "fs/name.h"
#include "fs/proxy/fetcher.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxRequestThreads = 256;
constexpr size_t kMaxProbeThreads = 4;
constexpr int kMaxTimeoutExtensions = 20;
constexpr Duration kStopTimeout = std::chrono::milliseconds(300);

bool may_not_be_repeated(const Operand& operand) {
  return operand.kind == Operand::kNameChange || operand.kind == Operand::kAppend;
}

}  // namespace

struct ProxyState::PendingRequest {
  std::function<int(Request&)> work;
  Request request;
  PathLocks::Ticket ticket;
  Condition finished;
  bool done = false;
};

ProxyState::ProxyState(const ProxyOptions& settings, std::unique_ptr<SourceFs> connected,
                       Environment& clock)
    : options(settings),
      source(std::move(connected)),
      environment(clock),
      generation(static_cast<uint32_t>(environment.random())),
      cache(options, environment, changes),
      prefetcher(options, cache,
                 [this](PrefetchTask task) {
                   mutex.assume_held();
                   return submit_prefetch(*this, std::move(task));
                 }),
      request_pool("bigdir-source", kMaxRequestThreads),
      prefetch_pool("bigdir-prefetch", options.threads),

      probe_pool_("bigdir-probe", kMaxProbeThreads) {
  source->on_reconnect([this] {
    const Lock lock(mutex);
    path_locks.revoke_detached();
    cache.source_moved();
    prefetcher.abandon_running();
    streams_to_close.clear();
    for (ThreadPool* const pool : {&request_pool, &prefetch_pool, &probe_pool_})
      pool->abandon_running();
    progress.notify_all();
  });
}

Result<PathLocks::LockSet> ProxyState::locks_for(std::initializer_list<Operand> operands) {
  PathLocks::LockSet locks;
  for (const Operand& operand : operands) {
    const bool is_name = operand.kind == Operand::kName || operand.kind == Operand::kNameChange;
    const CachedInode& subject =
        *TRY(is_name ? find_directory(operand.ino, operand.name) : find(operand.ino));
    if (!is_name) locks.file = operand.ino;
    if (operand.kind == Operand::kBytes || operand.kind == Operand::kAppend) continue;
    if (is_name && subject.removed_here) return Error(ENOENT);
    const std::optional<Location> location = locate_operand(operand);
    if (!location) return Error(Error::kStale);
    locks.paths.push_back({folded_path(location->path), operand.kind == Operand::kNameChange});
  }
  return locks;
}

// The result may be dropped under the lock: a handle also owns any file in it, so none is closed.
std::optional<Location> ProxyState::locate_operand(const Operand& operand) {
  if (operand.kind == Operand::kBytes || operand.kind == Operand::kAppend) return Location();
  return operand.kind == Operand::kInode
             ? cache.inodes.locate(inode(operand.ino))
             : cache.inodes.locate_name(inode(operand.ino), operand.name);
}

Status ProxyState::begin_request(std::initializer_list<Operand> operands, PendingRequest& pending) {
  for (PathLocks::LockSet locks = TRY(locks_for(operands));;) {
    pending.ticket = path_locks.add(std::move(locks));
    if (path_locks.is_granted(pending.ticket)) break;
    const Status waited = await([&] {
      mutex.assume_held();
      return path_locks.is_granted(pending.ticket);
    });
    // The request that it waited for may have renamed its paths.
    Result<PathLocks::LockSet> again = waited.ok() ? locks_for(operands) : waited.error();
    if (again.ok() && again->paths == pending.ticket->paths) break;
    path_locks.remove(pending.ticket);
    progress.notify_all();
    locks = TRY(std::move(again));
  }
  Location* location = pending.request.locations.data();
  for (const Operand& operand : operands) {
    *location++ = *locate_operand(operand);
    cache.inodes.retain(inode(operand.ino));
    pending.request.retained.push_back(operand.ino);
  }
  pending.request.since = cache.begin_fetch();
  return {};
}

Status ProxyState::submit_and_wait(std::initializer_list<Operand> operands, Timeout timeout,
                                   std::function<int(Request&)> work) {
  const BlockingScope blocking;
  const auto pending = std::make_shared<PendingRequest>(std::move(work));
  const Lock lock(mutex);
  TRY(begin_request(operands, *pending));
  request_pool.submit([this, pending] { perform(*pending); });
  for (int timeouts = 1;; ++timeouts) {
    Status waited =
        wait_until(pending->finished, mutex, [&] { return pending->done; }, options.timeout);
    if (waited.is(Error::kTimedOut) && timeout == Timeout::kExtendable &&
        timeouts < kMaxTimeoutExtensions) {
      waited = probe_source([&] { return pending->done; });
    }
    if (pending->done) return {};
    if (waited.ok()) continue;
    pending->ticket->detached = true;
    // Programs retry after EINTR, and this request may still take effect.
    if (waited.is(Error::kInterrupted) && std::ranges::any_of(operands, may_not_be_repeated))
      return Error(Error::kTimedOut);
    return handle_failed_wait(waited.error());
  }
}

void ProxyState::perform(PendingRequest& pending) {
  bool wanted = false;
  {
    const Lock lock(mutex);
    wanted = !pending.ticket->detached;
  }
  const int code = wanted ? pending.work(pending.request) : 0;
  // Either may hold the last reference to a file, whose closing may hang.
  pending.work = nullptr;
  pending.request.locations = {};
  {
    const Lock lock(mutex);
    if (pending.ticket->detached && pending.request.referenced_for_caller != kNoIno) {
      pending.request.retained.push_back(pending.request.referenced_for_caller);
    }
    for (const Ino ino : pending.request.retained) {
      // The kernel answers ESTALE by looking the path up again, which must not hit the cache.
      if (code == ESTALE) cache.invalidate_path(inode(ino));
      cache.inodes.release(inode(ino), 1);
    }
    cache.inodes.shrink();
    path_locks.remove(pending.ticket);
    pending.done = true;
  }
  pending.finished.notify_one();
  progress.notify_all();
}

void ProxyState::run_detached(const CachedInode& inode, std::function<void()> work) {
  PathLocks::LockSet locks{.file = inode.ino(), .detached = true};
  if (const auto location = cache.inodes.locate(inode))
    locks.paths = {{folded_path(location->path)}};
  request_pool.submit(
      [this, ticket = path_locks.add(std::move(locks)), work = std::move(work)]() mutable {
        std::exchange(work, nullptr)();
        const Lock lock(mutex);
        path_locks.remove(ticket);
        progress.notify_all();
      });
}

Status ProxyState::await(absl::FunctionRef<bool()> done) {
  if (done()) return {};
  const BlockingScope blocking;
  const Status waited = wait_until(progress, mutex, done, options.timeout);
  return waited.ok() ? waited : handle_failed_wait(waited.error());
}

// Waits until the source answers a statfs, or `done` holds.
Status ProxyState::probe_source(absl::FunctionRef<bool()> done) {
  const auto answered = std::make_shared<bool>(false);
  probe_pool_.submit([this, answered] {
    const bool ok = source->usage().ok();
    const Lock lock(mutex);
    *answered = ok;
    progress.notify_all();
  });
  return wait_until(progress, mutex, [&] { return *answered || done(); }, options.timeout);
}

Error ProxyState::handle_failed_wait(Error why) {
  if (!why.is(Error::kTimedOut)) return why;
  ++counters.timeouts;
  // A reconnect may hang in the old mount. Another is then tried only once the mount table changes.
  if (source->mounts_changed()) reconnect_pool_.abandon_running();
  reconnect_pool_.try_submit([this] { source->reconnect(); });
  return why;
}

void ProxyState::check_pages(Ino ino) {
  const Lock lock(mutex);
  CachedInode* known = cache.inodes.find(ino);
  if (known == nullptr || !known->file_state) return;
  const uint32_t locks = known->file_state->locks_taken;
  if (!cache.expire_pages(*known) && known->file_state->locks_before_drop == locks) return;
  mutex.unlock();
  changes.raise({Change::Kind::kContents, ino});
  mutex.lock();
  // Only now, since another reader must not go ahead of the drop.
  known = cache.inodes.find(ino);
  if (known != nullptr) known->file_state->locks_before_drop = locks;
}

// A small directory's attributes come sooner with its listing than by a request of the caller's.
Status ProxyState::await_readdirplus(const CachedInode& directory, std::string_view name) {
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  if (!scan || !scan->has_attributes_soon() || !scan->find(name) ||
      cache.fresh_child(directory, name) != nullptr) {
    return {};
  }
  return await([&] { return scan->stats_under_way == 0; });
}

Result<Attr> ProxyState::lookup(Ino dir, std::string_view name) {
  {
    const Lock lock(mutex);
    TRY(await_readdirplus(*TRY(find_directory(dir, name)), name));
    CachedInode& directory = *TRY(find(dir));
    CachedInode* const known = cache.fresh_child(directory, name);
    const bool absent = known != nullptr ? !known->exists() : cache.is_absent(directory, name);
    counters.attributes.count(absent || known != nullptr);
    prefetcher.on_lookup(directory, name, !absent && known == nullptr);
    if (absent) return Error(ENOENT);
    if (known != nullptr) return reply_from_cache(directory, name, *known);
  }
  return execute({{Operand::kName, dir, name}},
                 [this, dir, name = std::string(name)](Request& request) {
                   Result<Attr> found = fetch_name(request, 0, dir, name);
                   if (found.ok() ? !found->is_directory() : found.code() == ENOENT) {
                     const Lock lock(mutex);
                     prefetcher.on_file_fetched(inode(dir), name);
                   }
                   return found;
                 });
}

Attr ProxyState::reply_from_cache(CachedInode& directory, std::string_view name,
                                  CachedInode& known) {
  counters.prefetches_used += known.prefetched || known.from_readdirplus;
  known.prefetched = known.from_readdirplus = false;
  const Duration name_expires = cache.inodes.set_name(directory, name, known).expires;
  cache.inodes.retain(known);
  return cache.reply(known, name_expires);
}

Result<Attr> ProxyState::fetch_name(Request& request, size_t operand, Ino dir,
                                    std::string_view name) {
  const Result<SourceAttr> found = source->stat(request.locations[operand]);
  const Lock lock(mutex);
  if (found.code() == ENOENT) cache.store_negative(inode(dir), name, request.since);
  CachedInode& stored = cache.store_name(inode(dir), name, TRY(found), request.since);
  stored.prefetched = stored.from_readdirplus = false;
  return reply_and_retain(request, stored, InodeTable::child(inode(dir), name)->expires);
}

Attr ProxyState::reply_and_retain(Request& request, CachedInode& inode, Duration name_expires) {
  cache.inodes.retain(inode);
  request.referenced_for_caller = inode.ino();
  return cache.reply(inode, name_expires);
}

void ProxyState::release(Ino ino, uint64_t lookup_count) {
  const Lock lock(mutex);
  if (CachedInode* const referenced = cache.inodes.find(ino))
    cache.inodes.release(*referenced, lookup_count);
  cache.inodes.shrink();
}

CachedInode& ProxyState::inode(Ino ino) {
  CachedInode* const found = cache.inodes.find(ino);
  CHECK(found != nullptr);
  return *found;
}

Result<CachedInode*> ProxyState::find(Ino ino) {
  CachedInode* const found = cache.inodes.find(ino);
  if (found == nullptr || !found->exists()) return Error(Error::kStale);
  return found;
}

Result<CachedInode*> ProxyState::find_directory(Ino ino, std::string_view name) {
  CachedInode* const found = TRY(find(ino));
  if (!found->dir_state) return Error(ENOTDIR);
  TRY(check_name(name));  // ".." or a slash could lead out of the source.
  return found;
}

bool ProxyState::stop() {
  {
    const Lock lock(mutex);
    stopping = true;
    stop_requested.notify_all();
  }
  const bool prefetches_ended =
      prefetch_pool.wait_until_idle(kStopTimeout) && pin_pool.wait_until_idle(kStopTimeout);
  {
    const Lock lock(mutex);
    streams_to_close.clear();
    cache.inodes.drop_all_scans();
    cache.inodes.unpin_all();
  }
  return prefetches_ended && request_pool.wait_until_idle(kStopTimeout) &&
         probe_pool_.wait_until_idle(kStopTimeout) && reconnect_pool_.wait_until_idle(kStopTimeout);
}

}  // namespace bigdir::proxy
