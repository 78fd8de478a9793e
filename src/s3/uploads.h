#pragma once

#include <map>
#include <span>

#include "base/result.h"
#include "s3/task_pool.h"

namespace bigdir::s3 {

// The segments that are not in the bucket yet: those still growing, and those on their way, several
// at a time. After one has failed, no other is sent. Any thread may call.
class Uploads {
 public:
  using Sender = std::function<Status(uint64_t serial, const std::string& bytes)>;

  // Beyond `limit_bytes` on their way, `seal` waits.
  Uploads(Sender send, uint64_t limit_bytes, size_t threads)
      : send_(std::move(send)), limit_bytes_(limit_bytes), pool_("bigdir-upload", threads) {}

  // `most_bytes` is the size that the segment may reach.
  void append(uint64_t serial, uint64_t offset, std::string_view bytes, uint64_t most_bytes);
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
  };

  void upload(uint64_t serial, const Pending& segment);

  const Sender send_;
  const uint64_t limit_bytes_;
  Mutex mutex_;
  Condition arrived_;
  std::map<uint64_t, Pending> segments_ GUARDED_BY(mutex_);
  uint64_t sealed_bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t tickets_ GUARDED_BY(mutex_) = 0;
  std::optional<Error> failure_ GUARDED_BY(mutex_);
  TaskPool pool_;
};

}  // namespace bigdir::s3
