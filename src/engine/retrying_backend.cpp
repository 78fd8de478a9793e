#include "engine/retrying_backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstRetryPause = 10ms;
constexpr Duration kLongestRetryPause = 2s;
// A full host fails callers almost at once. This only gives the volume time to release its reserve.
constexpr Duration kWaitForSpace = 1s;

bool is_transient(const Status& status) {
  return !status.ok() && !status.is(Error::kFatal) && !status.is(Error::kDamage);
}

}  // namespace

Status RetryingBackend::call(absl::FunctionRef<Status()> attempt) {
  Status status = attempt();
  if (!is_transient(status) || !check_interrupt().ok() || !check_deadline().ok()) return status;
  begin_outage(status.error());
  status = retry(attempt, status);
  end_outage(status.ok());
  return status;
}

Status RetryingBackend::retry(absl::FunctionRef<Status()> attempt, Status status) {
  const InterruptScope deadline([this] { return check_deadline(); });
  for (Duration length = kFirstRetryPause;; length = std::min(2 * length, kLongestRetryPause)) {
    if (is_lack_of_space(status.code())) on_full_();
    if (!pause_for(environment_, length).ok()) return status;
    const Status next = attempt();
    if (!is_transient(next)) return next;
    // Return the earlier error, which names the cause and not the interrupt.
    if (!check_interrupt().ok()) return status;
    status = next;
    const Lock lock(mutex_);
    cause_ = status.error();
  }
}

void RetryingBackend::set_deadline(std::optional<Duration> uptime) {
  const Lock lock(mutex_);
  deadline_ = uptime;
}

Status RetryingBackend::check_deadline() {
  const Lock lock(mutex_);
  return deadline_ && environment_.uptime() >= *deadline_ ? Error(Error::kTimedOut) : Status();
}

Status RetryingBackend::check_wait(Duration since) {
  const Duration timeout = traits().timeout;
  const Lock lock(mutex_);
  if (failing_calls_ == 0) return {};
  const bool is_full = is_lack_of_space(cause_.code());
  if (environment_.uptime() - since < (is_full ? kWaitForSpace : timeout)) return {};
  if (cause_.is(Error::kTimedOut)) return cause_;
  // Any other code of the backend's would be taken for a fact about the caller's file.
  return Error::outage(is_full ? cause_.code() : EIO, cause_.message());
}

bool RetryingBackend::in_outage() {
  const Lock lock(mutex_);
  return failing_calls_ > 0;
}

void RetryingBackend::begin_outage(const Error& cause) {
  {
    const Lock lock(mutex_);
    cause_ = cause;
    if (failing_calls_++ > 0) return;
    outage_began_ = environment_.uptime();
  }
  log_line(
      fmt::format("{}: {}; changes are kept until they can be stored", name(), cause.message()));
}

void RetryingBackend::end_outage(bool recovered) {
  {
    const Lock lock(mutex_);
    if (--failing_calls_ > 0 || !recovered) return;
  }
  log_line(fmt::format("{}: storing changes again", name()));
}

void RetryingBackend::report(Stats& stats) {
  const Lock lock(mutex_);
  const Duration length = failing_calls_ > 0 ? environment_.uptime() - outage_began_ : 0s;
  stats["commit.outage_us"] = length / 1us;
}

}  // namespace bigdir
