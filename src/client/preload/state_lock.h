#pragma once

#include <linux/futex.h>

#include <atomic>

#include "client/preload/signals.h"

namespace bigdir::preload {

// Threads share one channel, so one of several must not wait long on it.
inline bool has_threads = false;

// Guards the connections, routes, files and caches of the process. Signals wait for it.
class StateLock {
 public:
  enum class Wait : bool { kBriefly, kUntilFree };

  explicit StateLock(Wait wait = Wait::kUntilFree) {
    if (!has_threads) return;
    // Long enough for a few other threads to be answered from the server's memory.
    constexpr int kPolls = 500;
    for (int polls = 0; polls < kPolls; ++polls, __builtin_ia32_pause()) {
      uint32_t free = kFree;
      if (word_ == kFree && word_.compare_exchange_strong(free, kHeld)) return;
    }
    is_held_ = wait == Wait::kUntilFree;
    while (is_held_ && word_.exchange(kAwaited) != kFree) {
      sys(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, kAwaited, nullptr);
    }
  }
  ~StateLock() {
    if (has_threads && is_held_ && word_.exchange(kFree) == kAwaited)
      sys(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
  }
  StateLock(const StateLock&) = delete;
  StateLock& operator=(const StateLock&) = delete;

  bool is_held() const { return is_held_; }
  static void reset_after_fork() { word_ = kFree; }

 private:
  enum : uint32_t { kFree, kHeld, kAwaited };
  static inline std::atomic<uint32_t> word_ = kFree;

  const SignalDeferral deferral_;
  bool is_held_ = true;
};

}  // namespace bigdir::preload
