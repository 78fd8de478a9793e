#include "base/wait.h"

#include <algorithm>

#include "base/interrupt.h"

namespace bigdir {

Status wait_until(Condition& changed, Mutex& mutex, absl::FunctionRef<bool()> is_done,
                  Duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  for (Duration next_poll = kInterruptPollGap; !is_done();) {
    const Duration waited = std::chrono::steady_clock::now() - start;
    if (waited >= timeout) return Error(Error::kTimedOut);
    if (waited < next_poll) {
      changed.wait_for(mutex, std::min(next_poll, timeout) - waited);
      continue;
    }
    next_poll = waited + kInterruptPollGap;
    mutex.unlock();
    Status go_on = check_interrupt();
    mutex.lock();
    if (!go_on.ok()) return go_on;
  }
  return {};
}

}  // namespace bigdir
