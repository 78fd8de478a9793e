#pragma once

#include <deque>
#include <initializer_list>

#include "base/thread_pool.h"
#include "fs/proxy/path_locks.h"
#include "fs/proxy/prefetcher.h"

namespace bigdir::proxy {

// An inode or name that a request uses. It decides the request's path locks.
struct Operand {
  enum Kind : uint8_t {
    kInode,       // By an open file or by path, whichever it has.
    kBytes,       // By a file that the request owns.
    kAppend,      // The same, to append.
    kName,        // In the directory `ino`.
    kNameChange,  // The same, to make, remove or replace.
  };

  Kind kind;
  Ino ino;
  std::string_view name;
};

// A request that has its path locks, and has retained its operands' inodes.
struct Request {
  std::array<Location, 2> locations;  // By operand.
  FetchStart since;
  absl::InlinedVector<Ino, 4> retained;  // Released when the request ends.
  Ino referenced_for_caller = kNoIno;    // Released if the caller has given up.
};

enum class Timeout : uint8_t {
  kFixed,
  kExtendable,  // For what may take minutes: extended while the source answers statfs.
};

struct HitRate {
  void count(bool hit) { ++(hit ? hits : misses); }

  uint64_t hits = 0;
  uint64_t misses = 0;
};

struct Counters {
  HitRate attributes;
  HitRate listings;
  HitRate contents;
  HitRate xattrs;
  uint64_t prefetches = 0;
  uint64_t prefetches_used = 0;
  uint64_t timeouts = 0;
};

// The state that a filesystem, its open files and its threads share. The source may hang, so a
// caller never calls it directly: a pool's thread does, and the caller can time out.
class ProxyState {
 public:
  ProxyState(const ProxyOptions& settings, std::unique_ptr<SourceFs> connected, Environment& clock);

  // Runs `work(Request&)` on a pool's thread. Returns its Result, kTimedOut or an interrupt's
  // error. `work` may outlive this call, so it must own what it uses, and update the cache itself.
  template <class Work>
  auto execute(std::initializer_list<Operand> operands, Work work,
               Timeout timeout = Timeout::kFixed) {
    using Answer = std::invoke_result_t<Work, Request&>;
    const auto answer = std::make_shared<std::optional<Answer>>();
    const Status status =
        submit_and_wait(operands, timeout, [answer, work = std::move(work)](Request& request) {
          return answer->emplace(work(request)).code();
        });
    return status.ok() ? std::move(**answer) : Answer(status.error());
  }

  // Returns the value of `work`, which runs with the mutex released.
  template <class Work>
  auto unlocked(Work work) REQUIRES(mutex) {
    mutex.unlock();
    auto result = work();
    mutex.lock();
    return result;
  }

  // Runs `work` in the background. Later requests about the inode, or its name, wait for it.
  void run_detached(const CachedInode& inode, std::function<void()> work) REQUIRES(mutex);

  // Wraps the object so that a pool's thread destroys it, since a close may hang.
  template <class T>
  std::shared_ptr<T> close_on_pool(std::shared_ptr<T> object) {
    T* const pointer = object.get();
    return {pointer, [this, object = std::move(object)](T* /*pointer*/) mutable {
              request_pool.submit([last = std::move(object)] {});
            }};
  }

  // Waits for `progress` until `done` holds, or else fails as `execute` does.
  Status await(absl::FunctionRef<bool()> done) REQUIRES(mutex);

  Result<Attr> lookup(Ino dir, std::string_view name) EXCLUDES(mutex);
  // The reply to a lookup of a fresh name, which raises the caller's lookup count.
  Attr reply_from_cache(CachedInode& directory, std::string_view name, CachedInode& known)
      REQUIRES(mutex);
  // Call before replying with attributes, since that reply revalidates the kernel's pages.
  void check_pages(Ino ino) EXCLUDES(mutex);
  // Looks up on the source a name that the request has locked, as `reply_and_retain` replies.
  Result<Attr> fetch_name(Request& request, size_t operand, Ino dir, std::string_view name)
      EXCLUDES(mutex);
  void release(Ino ino, uint64_t lookup_count) EXCLUDES(mutex);
  // The reply that raises the caller's lookup count.
  Attr reply_and_retain(Request& request, CachedInode& inode, Duration name_expires)
      REQUIRES(mutex);

  // For an inode that a request or an open file has retained.
  CachedInode& inode(Ino ino) REQUIRES(mutex);
  // For a number from a caller, which may be invalid.
  Result<CachedInode*> find(Ino ino) REQUIRES(mutex);
  Result<CachedInode*> find_directory(Ino ino, std::string_view name) REQUIRES(mutex);

  // Ends all background work. False if some of it is stuck: this must then never be destroyed.
  bool stop() EXCLUDES(mutex);

  const ProxyOptions options;
  const std::unique_ptr<SourceFs> source;
  Environment& environment;
  const uint32_t generation;  // As Traits::generation. Inodes are numbered afresh in each mount.
  ChangeFeed changes;

  Mutex mutex;
  Condition progress;  // A path lock was released, or a batch or a file's contents arrived.
  Cache cache GUARDED_BY(mutex);
  PathLocks path_locks GUARDED_BY(mutex);
  Prefetcher prefetcher GUARDED_BY(mutex);
  Counters counters GUARDED_BY(mutex);
  bool stopping GUARDED_BY(mutex) = false;
  Condition stop_requested;
  std::deque<std::pair<Duration, Ino>> pin_queue GUARDED_BY(mutex);  // With when each is due.
  // Directories that were read to their end. A close can cost a round trip, so prefetches go first.
  std::deque<std::shared_ptr<SourceDirectory>> streams_to_close GUARDED_BY(mutex);
  // Batches of attributes that are taken one after another.
  uint64_t turns_begun GUARDED_BY(mutex) = 0;
  uint64_t turns_ended GUARDED_BY(mutex) = 0;

  // Separate, so that a caller's request never queues behind prefetches.
  ThreadPool request_pool;
  ThreadPool prefetch_pool;
  ThreadPool pin_pool{"bigdir-pin", 1};

 private:
  struct PendingRequest;

  Status submit_and_wait(std::initializer_list<Operand> operands, Timeout timeout,
                         std::function<int(Request&)> work) EXCLUDES(mutex);
  Result<PathLocks::LockSet> locks_for(std::initializer_list<Operand> operands) REQUIRES(mutex);
  std::optional<Location> locate_operand(const Operand& operand) REQUIRES(mutex);
  Status begin_request(std::initializer_list<Operand> operands, PendingRequest& pending)
      REQUIRES(mutex);
  void perform(PendingRequest& pending) EXCLUDES(mutex);
  Status await_readdirplus(const CachedInode& directory, std::string_view name) REQUIRES(mutex);
  Status probe_source(absl::FunctionRef<bool()> done) REQUIRES(mutex);
  Error handle_failed_wait(Error why) REQUIRES(mutex);

  ThreadPool probe_pool_;
  ThreadPool reconnect_pool_{"bigdir-reopen", 1};
};

}  // namespace bigdir::proxy
