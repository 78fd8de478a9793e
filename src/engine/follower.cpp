#include "engine/follower.h"

#include <fmt/core.h>

#include "base/blocking.h"
#include "base/log.h"
#include "engine/recovery.h"

namespace bigdir {
namespace {

// For a reply to reach the kernel, whose clock ticks coarsely.
constexpr Duration kReplyMargin = std::chrono::milliseconds(100);
// At one a poll, these outlast the usual grace period.
constexpr size_t kMaxPastSuperblocks = 512;
constexpr size_t kMaxPastStates = 2;
constexpr size_t kMaxErasedKeys = 1024;

Result<bool> has_key(EngineContext& context, State& state, Key key) {
  bool found = false;
  const Status status =
      kv::run(context, state, kv::LockMode::kShared, [&](kv::ReadTransaction& tx) -> Status {
        found = TRY(tx.get(key)).has_value();
        return {};
      });
  if (!status.ok()) return status.error();
  return found;
}

// Fails for one that cannot be followed.
Result<bool> is_successor(const Superblock& next, const Superblock& shown) {
  const auto replaced = [] { return Error(Error::kStale, "another volume has taken its place"); };
  if (next.uuid != shown.uuid) return replaced();
  const auto progress = [](const Superblock& of) {
    return std::pair(of.log.end, of.checkpoint.generation);
  };
  // A cache in front of the store might even give an older one.
  if (progress(next) <= progress(shown)) return false;

  // Names and positions that were given up may come back, which no cache above expects.
  if (next.timeline != shown.timeline)
    return Error(Error::kStale, "the volume was rolled back; open it again");
  // So may serials, in a copy that has diverged.
  if (!shown.revision().leads_to(next.revision()) && !shown.revision().leads_to(next.origin))
    return replaced();
  return true;
}

}  // namespace

Follower::Follower(EngineContext& context, const Superblock& superblock)
    : context_(context),
      poll_gap_(context.backend.traits().poll_gap),
      last_contact_(context.environment.uptime()),
      superblock_(superblock),
      log_end_(superblock.log.first) {
  begin_interval(poll_gap_);
}

void Follower::begin_interval(Duration length) {
  const Duration end = context_.environment.uptime() + length;
  const Lock lock(context_.mutex);
  context_.state.steady_until = end - kReplyMargin;
  next_poll_ = end;
}

Status Follower::run(kv::LockMode mode, kv::Body body) {
  keep_up();
  for (;;) {
    const uint64_t moves_before = moves_;
    Status status = kv::run(context_, mode, body);
    if (!status.is(Error::kStale)) return status;
    // A segment of this state has vanished, so it cannot stay until the end of its interval.
    const BlockingScope blocking;
    const Lock lock(refresh_mutex_);
    if (moves_ == moves_before) poll();
    if (moves_ == moves_before) return status;
  }
}

uint64_t Follower::view() {
  keep_up();
  return moves_;
}

void Follower::keep_up() {
  const Duration overdue = context_.environment.uptime() - next_poll_.load();
  if (overdue < Duration::zero() || is_held_) return;
  const BlockingScope blocking;
  if (!refresh_mutex_.try_lock()) {
    // Another thread is polling. Wait for it only if this state is old and polls have been working.
    if (overdue < poll_gap_ / 2 || out_of_touch_) return;
    refresh_mutex_.lock();
  }
  if (context_.environment.uptime() >= next_poll_.load() && !is_held_) poll();
  refresh_mutex_.unlock();
}

bool Follower::hold(std::function<void()> on_move) {
  const Lock lock(refresh_mutex_);
  if (context_.environment.uptime() >= next_poll_.load()) poll();
  if (has_just_moved_) return false;
  const Lock state_lock(context_.mutex);
  on_move_ = std::move(on_move);
  return is_held_ = true;
}

void Follower::release() {
  const Lock lock(context_.mutex);
  on_move_ = nullptr;
  is_held_ = false;
}

std::optional<Duration> Follower::check(Duration notice) {
  const Lock lock(refresh_mutex_);
  if (has_just_moved_) return std::nullopt;
  const Duration start = context_.environment.uptime();
  if (const Duration due = next_poll_.load() - notice; start < due) return due - start;
  const Result<Superblock> newest = read_superblock();
  const Result<bool> is_behind = newest.ok() ? is_successor(*newest, superblock_) : newest.error();
  if (is_behind.ok() && *is_behind) return std::nullopt;
  if (is_behind.is(Error::kCancelled)) return poll_gap_;
  note_contact(start, is_behind.ok() ? Status() : is_behind.error());
  begin_interval(poll_gap_ + notice);
  return poll_gap_;
}

void Follower::poll() {
  const Duration start = context_.environment.uptime();
  const uint64_t moves_before = moves_;
  const Status refreshed = refresh();
  if (refreshed.is(Error::kInterrupted, Error::kCancelled)) return;
  // A hold must learn of a move, even if another poll comes first.
  has_just_moved_ = moves_ != moves_before || (has_just_moved_ && is_held_);
  note_contact(start, refreshed);
  begin_interval(poll_gap_);
}

void Follower::note_contact(Duration start, const Status& outcome) {
  if (outcome.ok()) last_contact_ = start;
  if (out_of_touch_.exchange(!outcome.ok()) != outcome.ok()) return;
  log_line(fmt::format("{}: {}", context_.backend.name(),
                       outcome.ok() ? "following the writer again"
                                    : "cannot follow the writer: " + outcome.error().message()));
}

Result<Superblock> Follower::read_superblock() {
  return decode_superblock(TRY(context_.backend.read_superblock()));
}

Status Follower::refresh() {
  Status outcome;
  // A checkpoint may free the log as it is read.
  for (Superblock tried = superblock_;;) {
    const Superblock superblock = TRY(read_superblock());
    if (!TRY(is_successor(superblock, tried))) return outcome;
    outcome = move_to(tried = superblock);
    if (!outcome.is(Error::kStale)) return outcome;
  }
}

Status Follower::move_to(const Superblock& superblock) {
  const bool same_start = superblock.log.first == superblock_.log.first;
  LogSpan unread = superblock.log;
  if (same_start) unread.first = log_end_;
  const std::string log = (same_start ? log_ : "") + TRY(read_log(context_.backend, unread)).bytes;
  std::unique_ptr<Memtable> memtable = TRY(replay(context_, log));
  log_ = log;
  log_end_ = superblock.log.end;
  {
    const BlockingScope blocking;
    const Lock lock(past_mutex_);
    past_superblocks_.push_back(std::exchange(superblock_, superblock));
    if (past_superblocks_.size() > kMaxPastSuperblocks) past_superblocks_.pop_front();
  }

  const Lock lock(context_.mutex);
  State& state = context_.state;
  std::swap(state.active, memtable);
  state.checkpoint = superblock.checkpoint;
  state.counters = superblock.counters;
  state.view = ++moves_;
  if (on_move_) on_move_();
  return {};
}

Status Follower::run_before_erasure(Key key, WasMade was_made, kv::Body body) {
  const std::shared_ptr<State> state = TRY(last_state_with(key, was_made));
  return kv::run(context_, *state, kv::LockMode::kExclusive, body);
}

Result<std::shared_ptr<State>> Follower::last_state_with(Key key, WasMade was_made) {
  const BlockingScope blocking;
  const Lock lock(past_mutex_);
  if (const auto known = last_superblocks_.find(key); known != last_superblocks_.end()) {
    return past_state(known->second);
  }
  // Binary search for the first state in which it is erased. Usually there is none, so probe the
  // newest first.
  size_t first = 0;
  size_t end = past_superblocks_.size();
  for (size_t probe = end - 1; first < end; probe = first + (end - first) / 2) {
    bool erased = false;
    if (was_made(past_superblocks_[probe].counters)) {
      const Result<std::shared_ptr<State>> state = past_state(past_superblocks_[probe]);
      const Result<bool> present = state.ok() ? has_key(context_, **state, key) : state.error();
      // If this one is beyond the grace period, only a later one is of use.
      erased = !present.is(Error::kStale) && !TRY(present);
    }
    (erased ? end : first) = erased ? probe : probe + 1;
  }
  if (end == 0 || !was_made(past_superblocks_[end - 1].counters)) return Error(Error::kNoInode);
  if (last_superblocks_.size() == kMaxErasedKeys) last_superblocks_.clear();
  return past_state(last_superblocks_[key] = past_superblocks_[end - 1]);
}

Result<std::shared_ptr<State>> Follower::past_state(const Superblock& superblock) {
  const auto place = std::pair(superblock.log.end, superblock.checkpoint.generation);
  for (const auto& [log_end, state] : past_states_) {
    if (std::pair(log_end, state->checkpoint.generation) == place) return state;
  }
  auto state = std::make_shared<State>();
  state->active = TRY(replay(context_, TRY(read_log(context_.backend, superblock.log)).bytes));
  state->checkpoint = superblock.checkpoint;
  state->counters = superblock.counters;
  past_states_.emplace_front(superblock.log.end, state);
  if (past_states_.size() > kMaxPastStates) past_states_.pop_back();
  return state;
}

void Follower::report(Stats& stats) {
  stats["follower.since_contact_us"] =
      (context_.environment.uptime() - last_contact_.load()) / std::chrono::microseconds(1);
  stats["follower.moves"] = moves_;
}

}  // namespace bigdir
