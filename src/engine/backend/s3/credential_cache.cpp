#include "engine/backend/s3/credential_cache.h"

#include "base/interrupt.h"

namespace bigdir::s3 {
namespace {

constexpr int64_t kRenewalLeadSeconds = 300;
// A source may go on giving out the same credentials until they have all but expired.
constexpr Duration kEarlyRenewalGap = std::chrono::seconds(30);
// A source that had nothing new is not asked again for this long, however many requests fail.
constexpr Duration kReloadGap = std::chrono::seconds(3);

bool are_same(const Credentials& a, const Credentials& b) {
  return a.key_id == b.key_id && a.secret == b.secret && a.token == b.token;
}

}  // namespace

CredentialCache::State CredentialCache::state() {
  const Lock lock(mutex_);
  return state_;
}

Result<CredentialCache::State> CredentialCache::reload(const State& seen) {
  if (seen.was_unchanged && environment_.uptime() - seen.loaded_at < kReloadGap) return seen;
  const Deadline deadline(environment_, timeout_);
  TRY(reload_mutex_.run(deadline, "the source of credentials", [&]() -> Status {
    if (state().loads != seen.loads) return {};
    const InterruptScope limit([&] { return deadline.check("it gave no answer"); });
    const Result<Credentials> keys = source_();
    // An interruption concerns this caller alone.
    if (keys.is(Error::kInterrupted, Error::kCancelled)) return keys.error();
    if (keys.is(Error::kTimedOut) && !deadline.has_passed()) return keys.error();
    const Lock lock(mutex_);
    state_ = {.keys = keys.ok() ? *keys : seen.keys,
              .failure = keys.ok() ? std::nullopt : std::optional(keys.error()),
              .loads = seen.loads + 1,
              .loaded_at = environment_.uptime(),
              .was_unchanged = !keys.ok() || (seen.keys && are_same(*keys, *seen.keys))};
    return {};
  }));
  return state();
}

Result<Credentials> CredentialCache::current(Time now) {
  const auto seconds_left = [now](const State& of) {
    if (!of.keys) return int64_t{0};
    return of.keys->expires ? of.keys->expires->seconds - now.seconds : INT64_MAX;
  };
  State seen = state();
  if (seconds_left(seen) <= 0 || (seconds_left(seen) < kRenewalLeadSeconds &&
                                  environment_.uptime() - seen.loaded_at >= kEarlyRenewalGap)) {
    seen = TRY(reload(seen));
  }
  if (!seen.failure || seconds_left(seen) > 0) return *seen.keys;
  return seen.keys ? Error(EAGAIN, seen.failure->message()) : *seen.failure;
}

Result<bool> CredentialCache::replace(const Credentials& refused) {
  State seen = state();
  if (are_same(*seen.keys, refused)) seen = TRY(reload(seen));
  return !are_same(*seen.keys, refused);
}

}  // namespace bigdir::s3
