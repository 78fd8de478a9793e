#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <span>

#include "base/result.h"
#include "base/thread_pool.h"

namespace bigdir::s3 {

// The segments that are not in the bucket yet: those still growing, and those being uploaded,
// several at a time. One that fails stays, and the next `seal` or `wait` sends it again. These wait
// as long as the uploads make progress, and end with the first that fails. Any thread may call.
class UploadQueue {
 public:
  using Sender = std::function<Status(uint64_t serial, const std::string& bytes)>;

  // `seal` waits while more than `limit_bytes` would be in flight.
  UploadQueue(Sender send, uint64_t limit_bytes, size_t threads)
      : send_(std::move(send)), limit_bytes_(limit_bytes), pool_("bigdir-upload", threads) {}

  // `max_bytes` is the size that the segment may reach.
  void append(uint64_t serial, uint64_t offset, std::string_view bytes, uint64_t max_bytes);
  Status seal(uint64_t serial);
  // Returns once all that was sealed before this call is in the bucket.
  Status wait();
  // False if those bytes are not here.
  bool read(uint64_t serial, uint64_t offset, std::span<char> into);
  uint64_t bytes();

 private:
  struct Pending {
    std::string bytes;
    uint64_t ticket = 0;  // The order in which it was sealed. Zero while it grows.
    bool has_failed = false;
  };

  void submit(uint64_t serial, Pending& segment) EXCLUDES(mutex_);
  void upload(uint64_t serial, Pending& segment);
  // Sends again what has failed, and waits for `is_done`, which is called under the lock.
  Status send_until(absl::FunctionRef<bool()> is_done) EXCLUDES(mutex_);

  const Sender send_;
  const uint64_t limit_bytes_;
  Mutex mutex_;
  Condition arrived_;
  std::map<uint64_t, Pending> segments_ GUARDED_BY(mutex_);
  uint64_t sealed_bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t tickets_ GUARDED_BY(mutex_) = 0;
  // While this is set, the uploads that have not begun are deferred.
  bool is_failing_ GUARDED_BY(mutex_) = false;
  uint64_t failures_ GUARDED_BY(mutex_) = 0;
  Status last_failure_ GUARDED_BY(mutex_);
  ThreadPool pool_;
};

}  // namespace bigdir::s3
