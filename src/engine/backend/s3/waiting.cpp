#include "engine/backend/s3/waiting.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/wait.h"

namespace bigdir::s3 {

Error Deadline::missed(std::string_view cause) const {
  const Duration waited = std::min(elapsed(), timeout_);
  return Error(Error::kTimedOut,
               fmt::format("{}; gave up after {:g} s", cause,
                           std::chrono::ceil<std::chrono::milliseconds>(waited).count() / 1e3));
}

Status TimedMutex::run(const Deadline& deadline, std::string_view what,
                       absl::FunctionRef<Status()> work) {
  const BlockingScope blocking;
  {
    const Lock lock(mutex_);
    TRY(wait_until(freed_, mutex_, [&] {
      mutex_.assume_held();
      return !is_taken_ || deadline.has_passed();
    }));
    if (is_taken_) return deadline.missed(fmt::format("{} has not ended", what));
    is_taken_ = true;
  }
  Status outcome = work();
  const Lock lock(mutex_);
  is_taken_ = false;
  freed_.notify_all();
  return outcome;
}

}  // namespace bigdir::s3
