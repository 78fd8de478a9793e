#pragma once

#include <chrono>
#include <functional>

#include "base/result.h"

namespace bigdir {

// How often a long wait or loop calls `check_interrupt`, at least.
inline constexpr std::chrono::milliseconds kInterruptPollGap{100};

// While one exists, the long waits of this thread ask `check` whether to go on, and end with its
// error if not. That is how Ctrl-C, a FUSE interrupt or a deadline reaches a retry far below.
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

// The first error of this thread's scopes, innermost first.
Status check_interrupt();

}  // namespace bigdir
