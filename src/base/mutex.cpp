#include "base/mutex.h"

namespace bigdir {
namespace {

void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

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
