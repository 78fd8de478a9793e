#include "base/mutex.h"

#include "base/relax_core.h"

namespace bigdir {

bool spin_until(absl::FunctionRef<bool()> is_done) {
  constexpr std::chrono::microseconds kSpin(10);
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  do {
    relax_core();
    if (is_done()) return true;
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

void Mutex::lock_contended() {
  if (!spin_until([this] { return mutex_.try_lock(); })) mutex_.lock();
}

}  // namespace bigdir
