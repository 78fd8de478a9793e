#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "base/blocking.h"
#include "base/mutex.h"
#include "base/result.h"
#include "base/unique_fd.h"
#include "server/fuse/buffer.h"

namespace bigdir::fuse {

class Spinner;

// Reads requests from a device and hands each to a handler.
//
// One thread, the leader, serves everything, since waking another costs more than most requests.
// The others stand by in an epoll set that watches the device only while every thread with a
// request is inside a BlockingScope. A standby that wakes becomes the leader, and the first thread
// to finish while another is running stands by again. So there is a thread for each handler that
// waits, and the handler must bound their number.
class RequestLoop final : private BlockingObserver {
 public:
  static constexpr const char* kThreadName = "bigdir-request";
  using Handler = std::function<void(Buffer request)>;

  // Makes `device` non-blocking. It must outlive the loop.
  static Result<std::unique_ptr<RequestLoop>> start(int device, Handler handler);
  // Takes no more requests, and waits for the handlers that are running.
  ~RequestLoop() override;

  // Readable once the kernel has ended the connection.
  int ended_fd() const { return ended_.get(); }
  unsigned threads() const { return threads_; }

 private:
  RequestLoop(int device, Handler handler);

  void blocking_begins() override;
  void blocking_ends() override;

  void work();
  // Both return false when the thread should exit.
  bool stand_by();
  bool lead(Spinner& spinner);

  // These give the request's size, or 0 if there is none.
  size_t await_request(std::span<char> buffer, Spinner& spinner);
  size_t read_request(std::span<char> buffer);

  bool step_down();
  bool add_standby() REQUIRES(mutex_);
  void watch_device() REQUIRES(mutex_);
  void ignore_device() REQUIRES(mutex_);
  void end();

  const int device_;
  const Handler handler_;
  const std::function<bool()> oversubscribed_;
  const UniqueFd ended_;
  const UniqueFd standby_set_;
  std::atomic<bool> has_ended_ = false;

  Mutex mutex_;
  Condition thread_exited_;
  bool is_device_in_set_ GUARDED_BY(mutex_) = true;
  unsigned standbys_ GUARDED_BY(mutex_) = 0;
  // Written under the mutex, and read without it.
  std::atomic<unsigned> threads_ = 0;
  std::atomic<unsigned> running_ = 0;  // Neither blocked nor standing by.
};

}  // namespace bigdir::fuse
