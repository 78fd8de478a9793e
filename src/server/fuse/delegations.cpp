#include "server/fuse/delegations.h"

#include "base/interrupt.h"

namespace bigdir::fuse {
namespace {

constexpr Duration kLongestTerm = std::chrono::minutes(1);
// From the last grant to the recall. A notification could overtake a reply that its caller has not
// yet been scheduled to take in.
constexpr Duration kRecallNotice = std::chrono::seconds(1);
// In hash tables that may be half empty.
constexpr uint64_t kBytesPerInodeGrant = 20;
constexpr uint64_t kBytesPerNameGrant = 100;
constexpr uint64_t kNamesPerFlush = 256;

}  // namespace

void Delegations::start(Following& following, std::function<void()> on_recall) {
  following_ = &following;
  on_recall_ = std::move(on_recall);
  worker_.start("bigdir-follow", [this] { return step(); });
}

void Delegations::stop() {
  const InterruptScope scope([] { return Status(Error(Error::kCancelled)); });
  worker_.stop();
  if (following_ != nullptr) following_->release();
}

bool Delegations::is_granting() {
  if (term_ != Term::kNone) return true;
  if (following_ != nullptr && !is_wanted_ && !is_wanted_.exchange(true)) worker_.wake();
  return false;
}

std::chrono::seconds Delegations::grant(Term term, Ino ino, Ino dir, std::string_view name) {
  if (!is_granting()) return {};
  const Lock lock(mutex_);
  if (term == Term::kNone || term != term_ || granted_.bytes >= budget_bytes_) return {};
  if (granted_.inodes.insert(ino).second) granted_.bytes += kBytesPerInodeGrant;
  if (!name.empty() && granted_.names.emplace(dir, name).second)
    granted_.bytes += kBytesPerNameGrant + name.size();
  return std::chrono::floor<std::chrono::seconds>(std::max(time_left(), Duration::zero()));
}

NextRun Delegations::step() {
  if (term_ == Term::kNone) return begin_term();
  if (const Duration left = time_left(); left > Duration::zero()) {
    if (const NextRun fresh_for = following_->check(kRecallNotice))
      return std::min(*fresh_for, left);
  }
  end_term();
  return Duration::zero();
}

NextRun Delegations::begin_term() {
  const Duration now = Environment::system().uptime();
  if (now < next_try_) return next_try_ - now;
  if (!is_wanted_.exchange(false)) return std::nullopt;
  next_try_ = now + kRecallNotice;
  if (following_->hold([this] { worker_.wake(); })) {
    term_end_ = now + kLongestTerm;
    term_ = Term{++terms_};
  }
  return Duration::zero();
}

void Delegations::end_term() {
  const Granted granted = [this] {
    const Lock lock(mutex_);
    term_ = Term::kNone;
    return std::exchange(granted_, {});
  }();
  Environment& clock = Environment::system();
  for (const Duration end = clock.uptime() + kRecallNotice; clock.uptime() < end;) {
    if (!check_interrupt().ok()) break;
    clock.sleep(kInterruptPollGap);
  }
  // Even while stopping, since requests are served for a little longer.
  recall(granted);
  following_->release();
}

// The notification of a name waits for the lookups in its directory, so many can take long.
void Delegations::recall(const Granted& granted) {
  const auto have_expired = [this] { return time_left() <= -kRecallNotice; };
  for (uint64_t sent = 0; const auto& [dir, name] : granted.names) {
    if (have_expired()) break;
    invalidator_.invalidate({Change::Kind::kEntryStale, dir, name});
    if (++sent % kNamesPerFlush == 0) invalidator_.flush();
  }
  invalidator_.flush();
  if (!have_expired()) {
    for (const Ino ino : granted.inodes) invalidator_.invalidate({Change::Kind::kAttributes, ino});
  }
  on_recall_();
}

void Delegations::report(Stats& stats) const {
  if (following_ == nullptr) return;
  const Lock lock(mutex_);
  stats["follower.delegated_names"] = granted_.names.size();
}

}  // namespace bigdir::fuse
