#pragma once

#include <absl/hash/hash.h>

#include <atomic>
#include <chrono>
#include <vector>

#include "base/environment.h"
#include "fs/caller.h"

namespace bigdir::fuse {

// An entry that the server may be unable to invalidate gets this timeout.
inline constexpr std::chrono::seconds kShortEntryTimeout{1};
// The kernel counts a timeout from when it gets the reply, and in ticks.
inline constexpr Duration kShortEntryLife = kShortEntryTimeout + std::chrono::milliseconds(50);

// When each missing name was last sent to the kernel, with kShortEntryTimeout. Names whose hashes
// collide share the latest time. Any thread may call.
class RecentNegativeEntries final : public NegativeEntries {
 public:
  // Call before the reply. Returns the time.
  Duration add(Ino dir, std::string_view name) {
    const Duration now = Environment::system().uptime();
    slot(dir, name) = now;
    return any_ = now;
  }
  Duration sent_at(Ino dir, std::string_view name) const { return slot(dir, name); }

  bool may_contain(Ino dir, std::string_view name) const override {
    return is_recent(any_) && is_recent(slot(dir, name));
  }

 private:
  // Several times as many as the kernel can look up within one timeout.
  static constexpr size_t kSlots = 1 << 16;

  static bool is_recent(std::atomic<Duration>& sent) {
    Duration then = sent;
    if (then == Duration::zero()) return false;
    // Clearing it spares later callers the clock.
    return Environment::system().uptime() < then + kShortEntryLife ||
           !sent.compare_exchange_strong(then, Duration::zero());
  }
  std::atomic<Duration>& slot(Ino dir, std::string_view name) const {
    return slots_[absl::HashOf(dir, name) % kSlots];
  }

  mutable std::atomic<Duration> any_{};  // Spares most callers a cache miss.
  mutable std::vector<std::atomic<Duration>> slots_ = std::vector<std::atomic<Duration>>(kSlots);
};

}  // namespace bigdir::fuse
