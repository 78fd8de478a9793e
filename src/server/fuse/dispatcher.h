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
#include "server/fuse/dirty_pages.h"
#include "server/fuse/lanes.h"
#include "server/fuse/spill_file.h"

namespace bigdir::fuse {

// Decides when each request is served, and when it should give up waiting. Any thread may call.
//
// Only so many requests of a lane are served at once, which bounds threads and buffers. The others
// queue without a thread, so the device is always read and a full lane holds up no other.
class Dispatcher {
 public:
  using Handler = std::function<void(std::span<char> request)>;

  // `device` takes the replies that no handler sends, and `dirty_pages` hears of those that are
  // lost.
  Dispatcher(int device, uint64_t memory_bytes, SpillFile& spill_file, DirtyPages& dirty_pages,
             Handler handler);

  // Queues a request, or serves it and then any that have queued behind it.
  void dispatch(Buffer request);

  enum class Patience : uint8_t {
    kForAll,
    kForDirtyPages,  // Other callers get an error, but these bytes have been accepted.
    kForNone,
  };
  // Which requests may go on waiting. For the others, `check_interrupt` fails, and only dirty
  // pages are still served from the queue.
  void set_patience(Patience patience);

  // Whether a write of dirty pages to this file is served or queued.
  bool has_pages_for(Ino ino) const;
  void report(Stats& stats) const;

  // These are for a handler, about its own request.
  // Whether the caller has had any signal at all, or the mount is ending.
  static bool is_abandoned();
  static bool holds_up_others();
  // The handler sends no reply, and the request goes to the back of its lane.
  static void postpone();
  // For a request that has had its effect, or whose failure the caller would not survive.
  static void ignore_caught_signals();

 private:
  // A request, from when it is read until its reply.
  struct Call {
    fuse_in_header header;
    Lane lane;
    uint32_t dirty_bytes;  // Of the pages that it writes back.
    Buffer request;        // Empty while it is spilled.
    std::optional<SpillFile::Slot> spilled;
    bool postponed = false;

    // These change under the mutex.
    std::optional<Duration> signalled_at;
    bool hears_caught_signals = true;
    bool cancelled = false;
  };

  struct LaneState {
    unsigned room = 0;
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
  // Puts the next of its lane in the place of a call that is done. False if there is none.
  bool advance(Call& call);
  Status check_wanted(const Call& call) const;

  Call* find(uint64_t unique) REQUIRES(mutex_);
  void note_signal(const Buffer& interrupt);
  NextTurn watch_signals();
  void cancel(uint64_t unique);
  void refuse(uint64_t unique, int code) const;

  static thread_local Serving serving_;

  const int device_;
  SpillFile& spill_file_;
  DirtyPages& dirty_pages_;
  const Handler handler_;

  mutable Mutex mutex_;
  std::array<LaneState, kLanes> lanes_ GUARDED_BY(mutex_);
  std::vector<Call*> served_ GUARDED_BY(mutex_);
  absl::btree_map<uint64_t, std::list<Call>::iterator> queued_ GUARDED_BY(mutex_);
  std::vector<uint64_t> signalled_ GUARDED_BY(mutex_);
  Patience patience_ GUARDED_BY(mutex_) = Patience::kForAll;
  std::once_flag told_of_spill_failure_;

  // When each thread last had a request cancelled. Only the watcher touches it.
  absl::btree_map<pid_t, Duration> cancelled_at_;
  Worker signal_watcher_;
};

}  // namespace bigdir::fuse
