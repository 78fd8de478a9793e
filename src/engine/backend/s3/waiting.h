#pragma once

#include <absl/functional/function_ref.h>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

// Ways to wait that heed `check_interrupt`, and end with its error.

namespace bigdir::s3 {

// The end of one call's timeout, which all of its steps share.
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

Status pause_for(Environment& environment, Duration duration);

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
