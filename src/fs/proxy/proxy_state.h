#pragma once

#include <deque>
#include <initializer_list>

#include "base/thread_pool.h"
#include "fs/proxy/path_locks.h"
#include "fs/proxy/prefetcher.h"

namespace bigdir::proxy {

// What a request is about.
struct Operand {
  enum Kind : uint8_t {
    kInode,       // Through an open file if it has one, and its path if it has one.
    kBytes,       // Through a file that the request brings itself.
    kAppend,      // The same, to add to its end.
    kName,        // In the directory `ino`.
    kNameChange,  // The same, to make, remove or replace.
  };

  Kind kind;
  Ino ino;
  std::string_view name;
};

// What a request works with, once nothing stands in its way. The inodes that it needs are held.
struct Request {
  std::array<Location, 2> locations;  // By need.
  FetchStart since;
  absl::InlinedVector<Ino, 4> retained;  // Released when the request ends.
  Ino referenced_for_caller = kNoIno;    // Released if the caller has given up.
};

enum class Timeout : uint8_t {
  kFixed,
  kExtendable,  // For what may rightly take minutes: as long as the source answers something else.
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

// The state that a filesystem, its open files and its threads share. A caller never touches the
// source itself, since the source may hang: it has a crew do that, and can give up waiting.
class ProxyState {
 public:
  ProxyState(const ProxyOptions& settings, std::unique_ptr<SourceFs> connected, Environment& clock);

  // Runs `work(Turn&)` on a crew's thread and returns its Result, ETIMEDOUT or an interrupt's
  // error. Since it may outlive this call, `work` must own what it uses, and itself tell the cache
  // what it did.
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

  // Runs `work` in the background. Later requests about the node, or its name, wait for it.
  void run_detached(const CachedInode& inode, std::function<void()> work) REQUIRES(mutex);

  // The same object. Its last owner may drop it anywhere, though closing may hang.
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
  // Call before a reply with the inode's attributes, which lets the kernel go on using its pages.
  void check_pages(Ino ino) EXCLUDES(mutex);
  // Learns the name from the source, in a turn that has claimed it.
  Result<Attr> fetch_name(Request& request, size_t operand, Ino dir, std::string_view name)
      EXCLUDES(mutex);
  void release(Ino ino, uint64_t lookup_count) EXCLUDES(mutex);
  // The reply for a node that the caller is to hold once more.
  Attr reply_and_retain(Request& request, CachedInode& inode, Duration name_expires)
      REQUIRES(mutex);

  // A node that is held, by a turn or an open file.
  CachedInode& inode(Ino ino) REQUIRES(mutex);
  // A node that a caller has named, rightly or not.
  Result<CachedInode*> find(Ino ino) REQUIRES(mutex);
  Result<CachedInode*> find_directory(Ino ino, std::string_view name) REQUIRES(mutex);

  // Ends all background work. False if some of it is stuck: this must then never be destroyed.
  bool stop() EXCLUDES(mutex);

  const ProxyOptions options;
  const std::unique_ptr<SourceFs> source;
  Environment& environment;
  const uint32_t generation;  // As Traits::generation. Nodes are numbered afresh in each mount.
  FrontLink front;

  Mutex mutex;
  Condition progress;  // A claim has ended, or a scan or a file's contents have come in.
  Cache cache GUARDED_BY(mutex);
  PathLocks path_locks GUARDED_BY(mutex);
  Prefetcher prefetcher GUARDED_BY(mutex);
  Counters counters GUARDED_BY(mutex);
  bool stopping GUARDED_BY(mutex) = false;
  Condition stop_requested;
  std::deque<std::pair<Duration, Ino>> pin_queue GUARDED_BY(mutex);  // With when each is due.

  // Apart, so that a caller's request never waits for a thread that is busy guessing.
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
  Status wait(Condition& condition, absl::FunctionRef<bool()> done) REQUIRES(mutex);
  Status probe_source(absl::FunctionRef<bool()> done) REQUIRES(mutex);
  Error handle_failed_wait(Error why) REQUIRES(mutex);

  ThreadPool probe_pool_;
  ThreadPool reconnect_pool_{"bigdir-reopen", 1};
};

}  // namespace bigdir::proxy
