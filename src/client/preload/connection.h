#pragma once

#include <linux/futex.h>

#include "client/preload/lease.h"

namespace bigdir::preload {

using bypass::Fallback;
using bypass::HandleId;
using bypass::Op;
using bypass::Reply;
using bypass::Request;

// A place as the kernel names it: a descriptor or AT_FDCWD, and a path that may be empty.
struct Place {
  int dir;
  const char* path;
};

// This process's channel to the server of one mount. Hold the StateLock.
class Connection {
 public:
  // The one for the mount that holds the directory `place`, which is made if need be. Null if the
  // mount has no server that will have this process.
  static Connection* to(const Identity& directory, Place place);
  static bool is_refused(const Identity& directory);
  static bool exists();
  static void close_all();
  // In a child of fork, which does not inherit the memory.
  static void forget_all();

  // A connection that has ended is never used again, though its slot is.
  uint32_t serial() const { return serial_; }
  bool is_open() const {
    return channel_ != nullptr && channel_->has_ended == 0 &&
           (channel_->server_thread & FUTEX_OWNER_DIED) == 0;
  }
  const Identity& mount() const { return mount_; }
  // It rises with the server's, and with each post.
  uint64_t epoch() const { return epoch_for(channel_->epoch); }
  uint64_t epoch_for(uint64_t servers) const { return servers + posts_; }

  // For the next request's paths and bytes, and then the reply's.
  char* data() {
    data_holds_ = kNothing;
    return channel_->data.data();
  }
  // If the server has ended, the reply declines.
  const Reply& call(const Request& request, void (*meanwhile)() = nullptr);
  void close_handle(HandleId handle);

  // Sends `request` without waiting, if a lease allows that. `fill` copies its bytes to a place,
  // and returns whether it could.
  template <class Fill>
  bool post(const Request& request, Fill fill) {
    char* room = lease_.room_for(*channel_, request);
    return room != nullptr && fill(room) && finish_post(request);
  }
  std::optional<uint64_t> leased_size(HandleId handle) const {
    return lease_.size_of(*channel_, handle);
  }
  // Waits for those posts on a file that could fail.
  void confirm_posts(HandleId handle);
  // Minus the errno with which a post on that file has failed, once. Otherwise 0.
  long take_failure(uint64_t ino) {
    return channel_->failure != 0 && channel_->failed_ino == ino ? -channel_->failure.exchange(0)
                                                                 : 0;
  }

  // The mount table may have changed, so the next answer must come from the server.
  void request_recheck() { needs_recheck_ = true; }
  bool needs_recheck() const { return needs_recheck_; }

  // The contents of the file that was opened last stay in the channel until the next request.
  void note_contents(HandleId handle) { data_holds_ = handle; }
  const char* contents_of(HandleId handle) const {
    return data_holds_ == handle ? channel_->data.data() : nullptr;
  }

  void count_local_call() { bump(channel_->local_calls); }
  void count_fallback(Fallback reason) { bump(channel_->fallbacks[static_cast<size_t>(reason)]); }
  void note_root(uint64_t ino) { mount_.ino = ino; }

 private:
  static constexpr HandleId kNothing = bypass::kMaxHandles;

  static void bump(std::atomic<uint64_t>& counter) {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  // Minus the errno if it fails.
  long open(const Identity& directory, Place place);
  void close();
  bool await_answer(uint32_t number, uint32_t own_core);
  bool finish_post(const Request& request);

  // All zero at first, so that the library's data needs no pages until it is used.
  bypass::Channel* channel_;
  Identity mount_;  // Its `ino` is the mount's root, if that has been met.
  uint32_t serial_;
  uint32_t requests_;
  HandleId data_holds_;
  bool needs_recheck_;
  Lease lease_;
  uint64_t posts_;
  HandleId unconfirmed_;
};

// How many requests this process has made.
uint64_t request_count();

}  // namespace bigdir::preload
