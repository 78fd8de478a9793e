#include "engine/writer.h"

#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/blocking.h"
#include "base/interrupt.h"
#include "base/log.h"

namespace bigdir {
namespace {

// A writer that crashed, or lost its lease, may have used serials that its last superblock does not
// show. This is far more than it can use between two commits.
constexpr uint64_t kSerialMargin = 1 << 16;
constexpr Duration kLongestWaitForCount = std::chrono::seconds(2);

}  // namespace

Writer::Writer(EngineContext& context, Recovered& recovered)
    : context_(context),
      cap_bytes_(context.settings.cap_bytes != 0 ? context.settings.cap_bytes
                                                 : recovered.superblock.cap_bytes),
      first_serial_(recovered.superblock.next_serial +
                    (recovered.superblock.closed_cleanly ? 0 : kSerialMargin)),
      slots_(context.backend, slot_cap_bytes(), first_serial_, recovered.segments),
      // A host that copies on write needs new space even for a reserved slot.
      backend_(context.backend, context.environment, [this] { (void)slots_.trim(0, 0); }),
      committer_(context, backend_, slots_, recovered.superblock,
                 std::move(recovered.log_segments)),
      checkpointer_(context, backend_, slots_, committer_, std::move(recovered.usage_table)),
      cleaner_(context, slots_, committer_, checkpointer_),
      mender_(context, slots_, checkpointer_),
      scheduler_(context, slots_, committer_, checkpointer_, cleaner_, mender_, slot_cap_bytes()),
      admission_(context, slots_, committer_, checkpointer_, cleaner_, scheduler_,
                 cap_bytes_ - slot_cap_bytes()) {}

Writer::~Writer() {
  context_.weak_nodes.watch(nullptr);
  const InterruptScope at_once([] { return Status(Error(Error::kCancelled)); });
  stop_threads();
}

Status Writer::open(const Recovered& recovered) {
  // Nothing has been accepted yet, so a failure is for the caller to deal with.
  backend_.set_deadline(Duration::zero());
  TRY(committer_.mark_closed(false));
  if (!recovered.superblock.closed_cleanly)
    TRY(context_.backend.remove_all_but(recovered.segments));
  if (const Lock lock(checkpointer_.mutex); !checkpointer_.usage_table().is_stored_whole())
    TRY(checkpointer_.checkpoint());
  backend_.set_deadline(std::nullopt);
  if (!context_.settings.threads) return {};
  committer_.jobs().start("bigdir-sync");
  checkpointer_.jobs().start("bigdir-space");
  scheduler_.start();
  context_.weak_nodes.watch([this] { scheduler_.wake(); });
  return {};
}

// All at once, since one may be waiting for a lock that another holds through an outage.
void Writer::stop_threads() {
  for (bool stopped = false; !stopped;) {
    stopped = scheduler_.try_stop();
    stopped &= checkpointer_.jobs().try_stop();
    stopped &= committer_.jobs().try_stop();
  }
}

Status Writer::checkpoint(bool seal_segments) {
  return checkpointer_.jobs().run([this, seal_segments] {
    const Lock lock(checkpointer_.mutex);
    return checkpointer_.checkpoint({.seal_segments = seal_segments});
  });
}

Status Writer::compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on, bool recounts) {
  const auto waiver = checkpointer_.grace().waive();
  const uint64_t moved_before = cleaner_.moved_bytes();
  const auto clean = [&](Cleaner::Policy policy) -> Status {
    policy.below_serial = slots_.next_serial();
    while (TRY(clean_once(policy))) {
      if (!go_on(cleaner_.moved_bytes() - moved_before)) return Error(Error::kInterrupted);
    }
    return {};
  };
  TRY(recounts ? checkpointer_.jobs().run([this] { return recount(); })
               : checkpoint(/*seal_segments=*/true));
  TRY(clean({.max_live_percent = 95, .takes_any_dead_block = true}));
  // Moving pages rewrites nodes, which leaves some dead space of its own for a second pass.
  TRY(clean({.max_live_percent = 75}));
  if (!backend_.traits().appends) return {};

  TRY(slots_.trim(0, 0));
  TRY(slots_.sweep());
  if (!backend_.traits().makes_holes && !backend_.traits().expects_stray_writes) {
    // This host gives space back only from the end of the file, so the last segments fill the gaps.
    TRY(checkpoint(/*seal_segments=*/true));
    const uint64_t packed_bytes = slots_.used_bytes() + scheduler_.space_reserve().floor_bytes();
    TRY(clean({.first_unwanted_slot = packed_bytes / backend_.segment_bytes()}));
  }
  return checkpointer_.jobs().run([this] { return erase_unused_space(); });
}

Status Writer::join_small_segments() {
  TRY(checkpoint(/*seal_segments=*/true));
  const Cleaner::Policy policy{.max_live_percent = 20,
                               .min_gain_bytes = backend_.segment_bytes() / 4,
                               .below_serial = slots_.next_serial()};
  while (TRY(clean_once(policy))) {
  }
  return {};
}

// A slot that is reused still has the bytes of earlier segments beyond the end of its own.
Status Writer::erase_unused_space() {
  const Lock lock(checkpointer_.mutex);
  TRY(checkpointer_.checkpoint({.seal_segments = true}));
  for (const auto& [slot, segment] : checkpointer_.usage_table().segments()) {
    TRY(check_interrupt());
    TRY(slots_.erase(slot, round_up(segment.length, kSectorBytes)));
  }
  TRY(slots_.trim(0, 0));
  TRY(slots_.erase_unknown_slots());
  return slots_.reserve(scheduler_.space_reserve().grow_bytes());
}

Status Writer::recount() {
  const Lock lock(checkpointer_.mutex);
  TRY(checkpointer_.checkpoint({.seal_segments = true}));
  const Status counted = checkpointer_.recount();
  // Below a damaged node there are blocks to be salvaged, and those must stay counted.
  if (!counted.ok()) return counted.is(Error::kDamage) ? Status() : counted;
  return checkpointer_.checkpoint({.seal_segments = true});
}

Result<bool> Writer::clean_once(const Cleaner::Policy& policy) {
  // What is moved must go to the lowest slots, and not to those that were just emptied.
  if (policy.first_unwanted_slot < kMaxSlots) TRY(slots_.trim(0, 0));
  const auto cleaned = std::make_shared<bool>();
  TRY(checkpointer_.jobs().run([this, policy, cleaned]() -> Status {
    const Lock lock(checkpointer_.mutex);
    *cleaned = TRY(cleaner_.clean(policy));
    return {};
  }));
  return *cleaned;
}

Result<HeldState> Writer::hold() {
  const auto state = std::make_shared<HeldState>();
  TRY(checkpointer_.jobs().run([this, state]() -> Status {
    const Lock lock(checkpointer_.mutex);
    if (checkpointer_.has_changes() && !context_.peek(&State::is_unchanged_copy))
      TRY(checkpointer_.checkpoint());
    state->superblock = committer_.superblock();
    state->hold = checkpointer_.hold();
    return {};
  }));
  state->superblock.closed_cleanly = true;  // Nothing was under way in that state.
  return std::move(*state);
}

void Writer::begin_closing() {
  std::call_once(closing_, [this] {
    backend_.set_deadline(context_.environment.uptime() + backend_.traits().timeout);
    const Lock lock(context_.mutex);
    context_.state.is_closing = true;
  });
}

Status Writer::close() {
  stop_threads();
  const Lock lock(checkpointer_.mutex);
  const bool is_dirty =
      (checkpointer_.has_changes() && !context_.peek(&State::is_unchanged_copy)) ||
      slots_.next_serial() != first_serial_;
  Status stored = is_dirty ? checkpointer_.checkpoint({.seal_segments = true}) : Status();
  if (stored.ok()) stored = committer_.mark_closed(true);
  if (!stored.ok()) return explain_failure(stored.error());
  if (const Status trimmed = give_back_space(); !trimmed.ok()) {
    log_line(
        trimmed.error().within(context_.backend.name() + ": cannot give space back").message());
  }
  return {};
}

Status Writer::explain_failure(const Error& cause) {
  const std::optional<Time> since = context_.peek([](const State& state) {
    return state.committing_since ? state.committing_since : state.open_since;
  });
  if (since) {
    return cause.within(
        absl::FormatTime("the changes made since %Y-%m-%d %H:%M:%S %Z were not stored",
                         absl::FromUnixSeconds(since->seconds), absl::LocalTimeZone()));
  }
  const Error unclean = cause.within("every change was stored, but it was not closed cleanly");
  if (cause.is(Error::kFatal)) return unclean;
  log_line(unclean.within(context_.backend.name()).message());
  return {};
}

Status Writer::give_back_space() {
  // Deleting must work even if the host fills up before the next mount. If the host is nearly full,
  // keep the whole reserve, and the unused ends of segments, which cleaning can reclaim.
  const SpaceReserve reserve(context_, slots_);
  if (TRY(context_.backend.free_bytes()) < kGiB) return slots_.trim(reserve.grow_bytes(), 0);

  for (const auto& [slot, segment] : checkpointer_.usage_table().segments()) {
    const uint64_t end = round_up(segment.length, kSectorBytes);
    const bool has_long_tail = end + 16 * kSectorBytes < context_.backend.segment_bytes();
    if (segment.serial >= first_serial_ && has_long_tail) TRY(context_.backend.release(slot, end));
  }
  // The host has plenty of space, so a small volume does not keep a reserve that would dwarf it.
  const bool worth_it = slots_.used_bytes() >= 6 * reserve.delete_bytes();
  return slots_.trim(worth_it ? reserve.delete_bytes() : 0, 0);
}

Status Writer::create_snapshot(const std::string& name) {
  if (name.empty() || name.size() > kMaxSnapshotNameBytes) {
    return Error(EINVAL, fmt::format("a snapshot's name has 1 to {} bytes", kMaxSnapshotNameBytes));
  }
  TRY(kv::run(context_, kv::LockMode::kExclusive,
              [&](kv::WriteTransaction& tx) { return admit(tx, 0, Intent::kGrow); }));
  return checkpointer_.jobs().run([this, name]() -> Status {
    const Lock lock(checkpointer_.mutex);
    if (checkpointer_.usage_table().find_snapshot(name) != nullptr) {
      return Error(EEXIST, fmt::format("there is already a snapshot named '{}'", name));
    }
    return checkpointer_.checkpoint({.new_snapshot = name});
  });
}

Result<const Snapshot*> Writer::snapshot_named(const std::string& name) {
  if (const Snapshot* snapshot = checkpointer_.usage_table().find_snapshot(name)) return snapshot;
  return Error(ENOENT, fmt::format("there is no snapshot named '{}'", name));
}

Status Writer::delete_snapshot(const std::string& name) {
  return checkpointer_.jobs().run([this, name]() -> Status {
    const Lock lock(checkpointer_.mutex);
    const Generation generation = TRY(snapshot_named(name))->checkpoint.generation;
    if (const Status pinned = context_.backend.pin(raw(generation), PinMode::kExclusive);
        !pinned.ok()) {
      return pinned.code() == EBUSY ? Error(EBUSY, fmt::format("snapshot '{}' is in use", name))
                                    : pinned.error();
    }
    // It needs no admission: SpaceReserve's floor covers it.
    TRY(checkpointer_.checkpoint({.old_snapshot = generation}));
    cleaner_.expect_dead_blocks();
    scheduler_.wake();
    return context_.backend.pin(raw(generation), PinMode::kNone);
  });
}

std::vector<Snapshot> Writer::snapshots() {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  return checkpointer_.usage_table().list_snapshots();
}

void Writer::count_freed_space() {
  const auto is_due = [this] {
    return context_.peek(&State::freed_bytes) >= backend_.segment_bytes();
  };
  if (!is_due() || backend_.in_outage()) return;
  const Duration deadline = context_.environment.uptime() + kLongestWaitForCount;
  const InterruptScope brief([&] {
    const bool may_stop = context_.settings.threads && context_.environment.uptime() >= deadline;
    return may_stop ? Error(Error::kTimedOut) : Status();
  });
  (void)checkpointer_.jobs().run([this, is_due] {
    const Lock lock(checkpointer_.mutex);
    return is_due() ? checkpointer_.checkpoint() : Status();
  });
}

Result<Space> Writer::space() {
  uint64_t total = slots_.allocated_bytes() + TRY(context_.backend.free_bytes());
  if (cap_bytes_ != 0) total = std::min(total, cap_bytes_);
  count_freed_space();
  const Lock lock(context_.mutex);
  const uint64_t reserve = backend_.traits().appends ? scheduler_.space_reserve().grow_bytes() : 0;
  const uint64_t used = checkpointer_.needed_bytes() + committer_.written_bytes() +
                        context_.state.dirty_bytes() + reserve;
  return Space{total, total - std::min(total, used)};
}

void Writer::report(Stats& stats) {
  backend_.report(stats);
  committer_.report(stats);
  checkpointer_.report(stats);
  stats["space.segment_bytes"] = slots_.used_bytes();
  stats["space.reserved_bytes"] = slots_.available_bytes();
  stats["space.cleaned_bytes"] = cleaner_.moved_bytes();
  stats["space.repacked_bytes"] = cleaner_.repacked_bytes();
  stats["space.mended_nodes"] = mender_.mended_nodes();
  stats["dirty.limit_bytes"] = scheduler_.dirty_limit_bytes();
  const Lock lock(context_.mutex);
  admission_.report(stats);
}

}  // namespace bigdir
