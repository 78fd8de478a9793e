#include "engine/scheduler.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

// After so long without a change the volume counts as idle.
constexpr Duration kIdleTime = 3s;
// Space is freed only by checkpoints, so there is one at least this often.
constexpr Duration kLongestCheckpointGap = 30s;
constexpr Duration kPauseAfterFailure = 5s;
constexpr uint64_t kSegmentsPerCheckpoint = 256;
// While the volume is busy, freed slots are kept for reuse rather than given back.
constexpr uint64_t kSpareSegments = 64;

}  // namespace

Scheduler::Scheduler(EngineContext& context, SlotPool& slots, Committer& committer,
                     Checkpointer& checkpointer, Cleaner& cleaner, Mender& mender,
                     uint64_t cap_bytes)
    : context_(context),
      slots_(slots),
      committer_(committer),
      checkpointer_(checkpointer),
      cleaner_(cleaner),
      mender_(mender),
      traits_(context.backend.traits()),
      cap_bytes_(cap_bytes),
      last_change_(context.environment.uptime()),
      last_checkpoint_(context.environment.uptime()) {}

void Scheduler::start() {
  commit_worker_.start("bigdir-commit", [this] { return commit_if_due(); });
  checkpoint_worker_.start("bigdir-clean", [this] { return checkpoint_if_due(); });
}

bool Scheduler::try_stop() {
  const bool stopped = commit_worker_.try_stop();
  return checkpoint_worker_.try_stop() && stopped;
}

void Scheduler::run_background_work() {
  commit_if_due();
  while (checkpoint_if_due() == Duration::zero()) {
  }
}

uint64_t Scheduler::dirty_limit_bytes() const {
  const uint64_t most = context_.settings.dirty_bytes;
  const uint64_t in_time = committer_.bytes_per_second() / 1000 * (traits_.commit_delay / 1ms);
  return std::clamp(in_time, std::min(most, 4 * kMiB), most);
}

bool Scheduler::commit_is_urgent(const State& state) const {
  return state.open_page_bytes() >= dirty_limit_bytes() / 4;
}

bool Scheduler::checkpoint_is_urgent(const State& state) const {
  return state.memtable_bytes() >= context_.settings.memtable_bytes / 2 ||
         committer_.log_blocks() >= traits_.max_log_blocks ||
         committer_.written_bytes() >= kSegmentsPerCheckpoint * context_.backend.segment_bytes();
}

void Scheduler::expect_change(State& state) {
  if (!state.epoch_began) {
    const Duration now = context_.environment.uptime();
    state.epoch_began = now;
    context_.backend.set_pending(state.epoch, true);
    if (!state.is_closing) state.open_since = context_.environment.now();
    commit_worker_.wake();
    // Otherwise it is awake already, watching for the volume to fall idle.
    if (now - std::exchange(last_change_, now) >= kIdleTime) checkpoint_worker_.wake();
    if (std::exchange(state.is_unchanged_copy, false)) checkpoint_worker_.wake();
  }
  if (woken_for_epoch_ != state.epoch && commit_is_urgent(state)) {
    woken_for_epoch_ = state.epoch;
    commit_worker_.wake();
  }
  if (!woken_for_checkpoint_ && !state.frozen && checkpoint_is_urgent(state)) {
    woken_for_checkpoint_ = true;
    checkpoint_worker_.wake();
  }
}

NextRun Scheduler::commit_if_due() {
  bool streaming = false;
  {
    const Lock lock(context_.mutex);
    const State& state = context_.state;
    if (!state.epoch_began || state.failure) return std::nullopt;
    const Duration left = *state.epoch_began + traits_.commit_delay - context_.environment.uptime();
    streaming = commit_is_urgent(context_.state);
    if (left > Duration::zero() && !streaming) return left;
  }
  if (streaming) reserve_ahead();
  return committer_.commit().ok() ? NextRun(Duration::zero()) : std::nullopt;
}

// The host allocates no space while it is writing the file, so reserve it before the commit.
// Otherwise a caller that needs space would wait for that.
void Scheduler::reserve_ahead() {
  const uint64_t bytes =
      space_reserve().grow_bytes() + dirty_limit_bytes() + pending_write_bytes(context_);
  (void)slots_.reserve(bytes);  // A caller that needs the space meets the error itself.
}

NextRun Scheduler::checkpoint_if_due() {
  const Result<NextRun> next = maintain();
  if (next.ok()) return *next;
  // Cleaning and giving back space can wait for the storage to answer again.
  return context_.check_healthy().ok() ? NextRun(kPauseAfterFailure) : std::nullopt;
}

Result<NextRun> Scheduler::maintain() {
  const Lock checkpointing(checkpointer_.mutex);
  TRY(context_.check_healthy());
  if (context_.peek(&State::is_unchanged_copy) && !TRY(mender_.mend_some())) return NextRun();
  const Duration now = context_.environment.uptime();
  bool idle = false;
  bool urgent = false;
  {
    const Lock lock(context_.mutex);
    idle = now - last_change_ >= kIdleTime;
    urgent = checkpoint_is_urgent(context_.state);
    woken_for_checkpoint_ = false;
  }

  const uint64_t segment_bytes = context_.backend.segment_bytes();
  // Cleaning beside a busy writer is often wasted, since what it moves is about to die.
  const Cleaner::Policy policy =
      idle ? Cleaner::Policy{.max_live_percent = 75, .min_gain_bytes = 4 * segment_bytes}
           : Cleaner::Policy{
                 .max_live_percent = 50,
                 .min_gain_bytes = std::max(64 * segment_bytes, slots_.used_bytes() / 4)};
  bool worked = true;
  // Every checkpoint creates some garbage. Require 1/8 segment of it, or an idle volume would
  // checkpoint for ever.
  const PendingDeletions pending = count_pending_deletions();
  if (urgent || (idle && pending.past_grace_bytes >= segment_bytes / 8) ||
      ((idle || now - last_checkpoint_ >= kLongestCheckpointGap) && checkpointer_.has_changes())) {
    TRY(checkpointer_.checkpoint());
    TRY(cleaner_.clean(policy));
  } else {
    worked = TRY(cleaner_.clean(policy));
  }
  // Beside a busy writer it takes a step each second.
  worked |= TRY(mender_.mend_some()) && idle;
  if (worked) last_checkpoint_ = now;

  const uint64_t wanted_bytes = space_reserve().grow_bytes() + pending_write_bytes(context_);
  const bool resting = idle && !worked && !context_.peek(&State::epoch_began);
  TRY(slots_.trim(wanted_bytes, resting ? 0 : kSpareSegments * segment_bytes));
  if (!resting) return NextRun(worked ? 0s : 1s);
  context_.chunks.trim();
  context_.page_cache.clear();
  return pending.any_in_grace ? NextRun(traits_.grace / 4) : std::nullopt;
}

Scheduler::PendingDeletions Scheduler::count_pending_deletions() {
  PendingDeletions pending;
  if (checkpointer_.held_below() == kHoldsAll) return pending;
  if (traits_.grace == Duration::zero()) return pending;
  const Time now = context_.environment.now();
  const Duration grace = checkpointer_.grace().length(checkpointer_.usage_table(), now);
  for (const auto& [slot, segment] : checkpointer_.usage_table().segments()) {
    if (segment.is_past_grace(now, grace)) {
      pending.past_grace_bytes += segment.length;
    } else if (segment.unneeded_since != 0) {
      pending.any_in_grace = true;
    }
  }
  return pending;
}

}  // namespace bigdir
