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

// Most locks are held for a microsecond or two. To sleep costs more than that, and costs the holder
// too, who must wake the sleeper.
void Mutex::lock_contended() {
  constexpr std::chrono::microseconds kSpin(10);
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  do {
    relax_core();
    if (mutex_.try_lock()) return;
  } while (std::chrono::steady_clock::now() < deadline);
  mutex_.lock();
}

}  // namespace bigdir
