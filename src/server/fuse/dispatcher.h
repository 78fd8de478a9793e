#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "base/stats.h"
#include "base/worker.h"
#include "fs/types.h"
#include "server/fuse/kernel_dirty_pages.h"
#include "server/fuse/request_class.h"
#include "server/fuse/spill_file.h"

namespace bigdir::fuse {

// Decides when each request is served, and when it should give up waiting. Any thread may call.
//
// Only so many requests of a class are served at once, which bounds threads and buffers. The others
// queue without a thread, so the device is always read and a full class blocks no other.
class Dispatcher {
 public:
  using Handler = std::function<void(std::span<char> request)>;

  // Requests that reach no handler are answered on `device`. If they held dirty pages, the loss is
  // noted in `dirty_pages`.
  Dispatcher(int device, uint64_t memory_bytes, SpillFile& spill_file,
             KernelDirtyPages& dirty_pages, Handler handler);

  // Queues a request, or serves it and then any that have queued behind it.
  void dispatch(Buffer request);

  enum class WaitPolicy : uint8_t {
    kAll,
    kOnlyDirtyPages,  // Other callers can be given an error, but these writes have succeeded.
    kNone,
  };
  // Which requests may go on waiting. For the others, `check_interrupt` fails, and only dirty
  // pages are still served from the queue.
  void set_wait_policy(WaitPolicy policy);

  // Whether a write of dirty pages to this file is served or queued.
  bool has_pages_for(Ino ino) const;
  void report(Stats& stats) const;

  // The rest are for a handler, about its own request.

  // Whether the caller has had any signal at all, or the mount is ending.
  static bool is_interrupted();
  // Whether other requests of its class are queued.
  static bool has_waiters();
  // The handler sends no reply, and the request goes to the back of its class.
  static void requeue();
  // Only a fatal signal may cancel it from now on. For a request that has already taken effect.
  static void ignore_caught_signals();

 private:
  // A request, from when it is read until its reply.
  struct Call {
    fuse_in_header header;
    RequestClass request_class;
    uint32_t dirty_bytes;  // Of the pages that it writes back.
    Buffer request;        // Empty while it is spilled.
    std::optional<SpillFile::Slot> spilled;
    bool requeued = false;

    // Written under the dispatcher's mutex, which an annotation here cannot name.
    std::optional<Duration> signalled_at;
    bool allows_eintr = true;
    bool cancelled = false;
  };

  struct ClassState {
    unsigned free_slots = 0;
    std::list<Call> queue;
  };

  struct Serving {
    Dispatcher* dispatcher;
    Call* call;
  };

  bool begin(Call& call) REQUIRES(mutex_);
  bool begin_or_queue(Call& call);
  void enqueue(Call& call) REQUIRES(mutex_);
  void spill(Call& call);
  void serve(Call& call);
  // Replaces a finished call with the next of its class. False if there is none.
  bool advance(Call& call);
  Status check_cancelled(const Call& call) const;

  Call* find(uint64_t unique) REQUIRES(mutex_);
  void note_signal(const Buffer& interrupt);
  NextRun watch_signals();
  void cancel(uint64_t unique);
  void reply_error(uint64_t unique, int code) const;

  static thread_local Serving serving_;

  const int device_;
  SpillFile& spill_file_;
  KernelDirtyPages& dirty_pages_;
  const Handler handler_;

  mutable Mutex mutex_;
  std::array<ClassState, kRequestClasses> classes_ GUARDED_BY(mutex_);
  std::vector<Call*> served_ GUARDED_BY(mutex_);
  absl::btree_map<uint64_t, std::list<Call>::iterator> queued_ GUARDED_BY(mutex_);
  std::vector<uint64_t> signalled_ GUARDED_BY(mutex_);
  WaitPolicy wait_policy_ GUARDED_BY(mutex_) = WaitPolicy::kAll;
  std::once_flag spill_failure_logged_;

  // When each thread last had a request cancelled. Only the watcher touches it.
  absl::btree_map<pid_t, Duration> cancelled_at_;
  Worker signal_watcher_;
};

}  // namespace bigdir::fuse
