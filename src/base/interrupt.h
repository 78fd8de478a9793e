#pragma once

#include <chrono>
#include <functional>

#include "base/result.h"

namespace bigdir {

// The longest that a wait or loop may go without calling `check_interrupt`.
inline constexpr std::chrono::milliseconds kInterruptPollGap{100};

// While one exists, this thread's long waits poll `check`, and fail with its error. That is how
// Ctrl-C, a FUSE interrupt or a deadline cancels a retry loop in a lower layer.
// Scopes nest. `check` may be called with locks held, so it must not call the filesystem.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<Status()> check);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  friend Status check_interrupt();

  std::function<Status()> check_;
  InterruptScope* outer_;
};

// While one exists, the scopes outside it count for nothing. It is for work on another's behalf.
class UninterruptibleScope {
 public:
  UninterruptibleScope();
  ~UninterruptibleScope();
  UninterruptibleScope(const UninterruptibleScope&) = delete;
  UninterruptibleScope& operator=(const UninterruptibleScope&) = delete;

 private:
  InterruptScope* outer_;
};

// The first error of this thread's scopes, innermost first.
Status check_interrupt();

}  // namespace bigdir
