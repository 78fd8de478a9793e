#include "client/lib/session.h"

namespace bigdir {

Status Session::sync(bool is_last) {
  Status drained;
  {
    const auto lock = TRY(lock_unless_interrupted(buffers_mutex));
    // Flush every buffer even if one fails, but after a timeout or an interrupt wait no more.
    const InterruptScope wait_once(
        [&] { return drained.gave_up() ? Error(Error::kInterrupted) : Status(); });
    for (WriteBuffer* buffer : buffers) {
      const Status outcome = buffer->drain(is_last);
      if (drained.ok()) drained = outcome;
    }
  }
  if (drained.gave_up()) return drained;
  TRY(fs->sync(kRootIno));
  return drained;
}

Result<std::unique_lock<std::timed_mutex>> lock_unless_interrupted(std::timed_mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  while (!lock.owns_lock()) {
    TRY(check_interrupt());
    // The system clock, since ThreadSanitizer does not intercept pthread_mutex_clocklock.
    (void)lock.try_lock_until(std::chrono::system_clock::now() + kInterruptPollGap);
  }
  return lock;
}

}  // namespace bigdir
