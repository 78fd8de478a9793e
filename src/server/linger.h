#pragma once

#include <functional>

#include "base/environment.h"
#include "base/stats.h"

namespace bigdir::server {

// How a server goes on serving after it was asked to stop. By default it does not.
struct Linger {
  // After this long without a request it unmounts, unless a program holds the mount.
  Duration quiet{};
  // Asked many times a second. False ends the mount, even if it is in use.
  std::function<bool()> may_stay = [] { return false; };
};

// How many requests programs have made, according to a mount's statistics. The kernel's
// housekeeping does not count, and neither does `df`, which monitors run on every mount.
uint64_t count_uses(const Stats& stats);

// Tells when a counter has stood still for some time.
class QuietTimer {
 public:
  explicit QuietTimer(Duration quiet) : quiet_(quiet) {}

  // True once for each stretch of `quiet` in which `count` has not changed.
  bool expired(uint64_t count);

 private:
  const Duration quiet_;
  uint64_t count_ = 0;
  Duration since_ = Environment::system().uptime();
};

}  // namespace bigdir::server
