#pragma once

#include <absl/functional/function_ref.h>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

// Ways to wait that heed `check_interrupt`, and end with its error.

namespace bigdir::s3 {

// The end of one call's timeout, which all of its requests share.
class Deadline {
 public:
  Deadline(Environment& environment, Duration timeout)
      : environment_(environment), timeout_(timeout), start_(environment.uptime()) {}

  Duration elapsed() const { return environment_.uptime() - start_; }
  Duration left() const { return timeout_ - elapsed(); }
  bool has_passed() const { return left() <= Duration::zero(); }
  // kTimedOut, as "CAUSE; gave up after N s".
  Error missed(std::string_view cause) const;
  // For an InterruptScope that ends even a transfer that is making progress.
  Status check(std::string_view cause) const { return has_passed() ? missed(cause) : Status(); }

 private:
  Environment& environment_;
  const Duration timeout_;
  const Duration start_;
};

// Spaces the writes to one key, once the store has shown that it takes only one a second, as R2 and
// Google Cloud Storage do. One thread at a time may call.
class RateLimiter {
 public:
  // How long the next write should wait.
  Duration delay(Duration now) const {
    return limited_writes_left_ > 0 ? written_at_ + kGap - now : Duration::zero();
  }
  void note_success(Duration now) {
    written_at_ = now;
    if (limited_writes_left_ > 0) --limited_writes_left_;
  }
  void note_throttling(Duration now) {
    if (now - written_at_ < kGap) limited_writes_left_ = kLimitedWrites;
  }

 private:
  static constexpr Duration kGap = std::chrono::seconds(1);
  // After that many, one is tried early, since the throttling may have had another cause.
  static constexpr int kLimitedWrites = 8;

  Duration written_at_ = -kGap;
  int limited_writes_left_ = 0;
};

// A mutex that is held across network calls, so a wait for it can time out or be interrupted.
class BIGDIR_LOCKING(capability("mutex")) TimedMutex {
 public:
  // Runs `work` with the mutex held, unless the deadline passes first.
  Status run(const Deadline& deadline, std::string_view what, absl::FunctionRef<Status()> work);
  void assume_held() const BIGDIR_LOCKING(assert_capability(this)) {}

 private:
  Mutex mutex_;
  Condition freed_;
  bool is_taken_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir::s3
