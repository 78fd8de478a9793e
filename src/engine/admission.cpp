#include "engine/admission.h"

#include <fmt/core.h>

#include "base/blocking.h"
#include "base/log.h"
#include "base/size.h"

namespace bigdir {
namespace {

// Enough for the records of any one transaction.
constexpr uint64_t kTransactionBytes = 2 * kKiB;
// A page also takes a block header and a log record, which fit in 128 bytes.
constexpr uint64_t kBytesPerOverheadByte = kMaxPageBytes / 128;
// How many rounds of cleaning may pass without a gain.
constexpr int kMaxFruitlessRounds = 8;

double fraction(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Status Admission::admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
  State& state = tx.state();
  if (state.failure) {
    return Error(EROFS, "the volume is read-only after an error: " + state.failure->message());
  }
  TRY(admit_to_memory(tx, bytes));
  if (intent == Intent::kUndecided) bytes = std::min(bytes, kMaxPageBytes);
  TRY(admit_to_disk(tx, bytes + bytes / kBytesPerOverheadByte + kTransactionBytes, intent));
  if (byte_cap_ != 0) TRY(admit_to_byte_cap(tx, bytes, intent));
  scheduler_.expect_change(state);
  return {};
}

bool Admission::has_room(const State& state, uint64_t bytes) const {
  const uint64_t to_grow =
      pending_write_bytes(state, context_.settings) + scheduler_.space_reserve().grow_bytes();
  return !state.failure && context_.backend.traits().appends &&
         state.dirty_bytes() + bytes <= scheduler_.dirty_limit_bytes() * 3 / 4 &&
         state.memtable_bytes() <= context_.settings.memtable_bytes * 3 / 4 &&
         available_for(Intent::kGrow) >= to_grow + bytes;
}

Status Admission::admit_to_memory(kv::WriteTransaction& tx, uint64_t bytes) {
  const State& state = tx.state();
  const uint64_t memtable_bytes = state.memtable_bytes();
  if (memtable_bytes >= context_.settings.memtable_bytes) {
    ++stalls_;
    return tx.restart(
        [this] { return checkpointer_.jobs().run([this] { return drain_memtable(); }); });
  }
  const uint64_t dirty_limit = bytes == 0 ? 0 : scheduler_.dirty_limit_bytes();
  if (bytes > 0 && state.open_page_bytes() > 0 && state.dirty_bytes() >= dirty_limit) {
    ++stalls_;
    return tx.restart([this] { return committer_.await_commit(); });
  }
  if (!context_.settings.threads || tx.ticket().throttled) return {};

  Duration pause{};
  if (bytes > 0) {
    const std::chrono::duration<double> cost(fraction(bytes, committer_.bytes_per_second()));
    pause += page_throttle_.charge(std::chrono::duration_cast<Duration>(cost),
                                   fraction(state.dirty_bytes(), dirty_limit));
  }
  if (state.frozen) {
    // What a checkpoint spends for each transaction, when few of them share a leaf.
    constexpr Duration kMergeCost = std::chrono::microseconds(2);
    pause += memtable_throttle_.charge(kMergeCost,
                                       fraction(memtable_bytes, context_.settings.memtable_bytes));
  }
  tx.ticket().throttled = true;
  if (pause == Duration::zero()) return {};
  paused_ += pause;
  return tx.restart([this, pause] {
    const BlockingScope blocking;
    context_.environment.sleep(pause);
    return Status();
  });
}

Status Admission::drain_memtable() {
  const Lock checkpointing(checkpointer_.mutex);
  if (context_.peek(&State::memtable_bytes) < context_.settings.memtable_bytes) return {};
  return checkpointer_.checkpoint();
}

uint64_t Admission::available_for(Intent intent) const {
  return intent == Intent::kGrow && slots_.is_past_cap() ? 0 : slots_.available_bytes();
}

Status Admission::admit_to_disk(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
  const SpaceReserve reserve = scheduler_.space_reserve();
  const uint64_t needed = pending_write_bytes(tx.state(), context_.settings) + bytes;
  kv::WriteTransaction::Ticket& ticket = tx.ticket();
  const uint64_t to_grow = needed + reserve.grow_bytes();
  ticket.spare_bytes = std::max(available_for(Intent::kGrow), to_grow) - to_grow;
  // With little space to spare, each write must read the tree to learn whether it is an overwrite.
  const bool wants_spare = intent == Intent::kUndecided &&
                           ticket.spare_bytes < context_.backend.segment_bytes() &&
                           !ticket.has_asked_host && !slots_.is_at_cap();
  const bool is_last_resort = ticket.may_use_reserve && intent != Intent::kGrow;
  const bool fits = ticket.spare_bytes > 0 ||
                    available_for(intent) >= needed + (is_last_resort ? reserve.last_resort_bytes()
                                                                      : reserve.bytes_for(intent));
  if (fits && !wants_spare) return {};

  ticket.has_asked_host = true;
  return tx.restart([this, &ticket, reserve, needed, bytes, intent]() -> Status {
    // A little more than is needed now, so that the next caller need not ask.
    TRY(slots_.reserve(needed + reserve.grow_bytes() + 2 * context_.backend.segment_bytes()));
    if (available_for(intent) >= needed + reserve.bytes_for(intent)) return {};
    TRY(checkpointer_.jobs().run([this, bytes, intent] { return reclaim_space(bytes, intent); }));
    ticket.may_use_reserve = true;
    return {};
  });
}

Status Admission::admit_to_byte_cap(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
  const uint64_t used = checkpointer_.needed_bytes() + committer_.written_bytes() +
                        pending_write_bytes(tx.state(), context_.settings) + bytes;
  kv::WriteTransaction::Ticket& ticket = tx.ticket();
  ticket.spare_bytes = std::min(ticket.spare_bytes, std::max(byte_cap_, used) - used);
  if (used <= byte_cap_ || intent == Intent::kFree || intent == Intent::kUndecided) return {};
  // An overwrite frees as much as it takes, unless a snapshot holds that.
  if (intent == Intent::kReplace && used - bytes <= byte_cap_ + byte_cap_ / 8) return {};
  if (std::exchange(ticket.may_use_reserve, true)) return Error(ENOSPC);
  // Only a checkpoint counts what has been freed.
  return tx.restart([this] {
    return checkpointer_.jobs().run([this] {
      const Lock checkpointing(checkpointer_.mutex);
      return checkpointer_.has_changes() ? checkpointer_.checkpoint() : Status();
    });
  });
}

Status Admission::reclaim_space(uint64_t bytes, Intent intent) {
  const Lock checkpointing(checkpointer_.mutex);
  const SpaceReserve reserve = scheduler_.space_reserve();
  // Deletes also free the whole reserve, or each of the next few would need a checkpoint again.
  TRY(free_space(bytes + reserve.grow_bytes()));
  if (available_for(intent) >= bytes + reserve.bytes_for(intent)) return {};
  if (intent == Intent::kGrow) return no_space();

  // The cap may be below what is stored, or snapshots may hold all that deleting would free.
  const bool may_pass_cap =
      intent == Intent::kFree || checkpointer_.usage_table().snapshots().empty();
  if (!may_pass_cap) return no_space();
  TRY(slots_.reserve_past_cap(bytes + reserve.grow_bytes()));
  TRY(slots_.assume_reserved(bytes + reserve.last_resort_bytes()));
  return slots_.available_bytes() >= bytes + reserve.last_resort_bytes() ? Status() : no_space();
}

Status Admission::free_space(uint64_t bytes) {
  const auto waiver = checkpointer_.grace().waive();
  const auto generation = [this] { return context_.peek(&State::checkpoint).generation; };
  if (checkpointer_.has_changes()) TRY(checkpointer_.checkpoint());
  uint64_t best = 0;
  for (int fruitless = 0; fruitless < kMaxFruitlessRounds; ++fruitless) {
    TRY(slots_.reserve(bytes));
    const uint64_t available = slots_.available_bytes();
    if (available >= bytes) return {};
    if (available > best) {
      best = available;
      fruitless = 0;
    }
    const Cleaner::Policy policy{.max_live_percent = 96};
    if (exhausted_at_ == generation() || !TRY(cleaner_.clean(policy))) break;
  }
  exhausted_at_ = generation();
  return slots_.reserve(bytes);
}

// Until the timeout, a full host counts as an outage, so that the kernel's dirty pages wait for
// space instead of being lost. After that it is plain ENOSPC, since those pages may be what filled
// it.
Error Admission::full_error() {
  Error error(ENOSPC);
  if (slots_.is_at_cap()) return error;
  const Duration now = context_.environment.uptime();
  const Duration timeout = context_.backend.traits().timeout;
  if (!host_full_at_ || now - *host_full_at_ > timeout) host_full_since_ = now;
  host_full_at_ = now;
  return now - host_full_since_ < timeout ? Error::outage(ENOSPC, error.message()) : error;
}

Error Admission::no_space() {
  const UsageTable& usage_table = checkpointer_.usage_table();
  if (warned_of_snapshots_ || usage_table.snapshots().empty()) return full_error();
  uint64_t held_bytes = 0;
  for (const auto& [slot, segment] : usage_table.segments()) {
    if (usage_table.held_by_snapshot(segment)) held_bytes += segment.length - segment.used_bytes();
  }
  warned_of_snapshots_ = held_bytes >= context_.backend.segment_bytes();
  if (warned_of_snapshots_) {
    log_line(
        fmt::format("{}: the volume is full, and snapshots hold {} of space that deleting "
                    "files does not free; delete a snapshot",
                    context_.backend.name(), format_size(held_bytes)));
  }
  return full_error();
}

void Admission::report(Stats& stats) const {
  stats["dirty.paused_us"] = paused_ / std::chrono::microseconds(1);
  stats["dirty.stalls"] = stalls_;
}

}  // namespace bigdir
