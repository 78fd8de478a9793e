#include "engine/segment/slot_pool.h"

#include <algorithm>

#include "base/blocking.h"

namespace bigdir {
namespace {

uint64_t slots_within(uint64_t cap_bytes, uint64_t segment_bytes) {
  if (cap_bytes == 0) return kMaxSlots;
  // The superblock takes the place of one.
  return std::clamp<uint64_t>(cap_bytes / segment_bytes, 1, kMaxSlots) - 1;
}

// Late writes of the previous writer may land in any slot up to a little past the last used one.
uint32_t first_safe_slot(const Backend& backend, std::span<const SegmentId> used) {
  constexpr uint64_t kSlotsInFlight = 256;  // Twice the default dirty limit, and a checkpoint.
  if (!backend.traits().expects_stray_writes) return 0;
  return (used.empty() ? 0 : used.back().slot + 1) + kSlotsInFlight;
}

}  // namespace

SlotPool::SlotPool(Backend& backend, uint64_t cap_bytes, uint64_t next_serial,
                   std::span<const SegmentId> used)
    : backend_(backend),
      segment_bytes_(backend.segment_bytes()),
      cap_slots_(slots_within(cap_bytes, segment_bytes_)),
      first_usable_slot_(first_safe_slot(backend, used)),
      all_known_below_(first_usable_slot_),
      next_serial_(next_serial),
      used_count_(used.size()) {
  for (const SegmentId& segment : used) known_.insert(segment.slot);
}

uint64_t SlotPool::allocated_bytes() {
  const Lock lock(mutex_);
  return (used_count_ + ready_.size() + loose_.size()) * segment_bytes_;
}

bool SlotPool::is_at_cap() {
  const Lock lock(mutex_);
  return used_count_ + ready_.size() >= cap_slots_;
}

Status SlotPool::reserve(uint64_t bytes) {
  if (available_bytes() >= bytes) return {};
  const BlockingScope blocking;
  const Lock host(host_mutex_);
  return reserve_up_to(bytes);
}

Status SlotPool::reserve_past_cap(uint64_t bytes) {
  {
    const Lock lock(mutex_);
    overdraft_reserve_slots_ = divide_up(bytes, segment_bytes_);
    overdraft_slots_ = kMaxSlots;
    lower_overdraft();
    recount();
  }
  return reserve(bytes);
}

void SlotPool::lower_overdraft() {
  const uint64_t wanted = std::max(used_count_ + overdraft_reserve_slots_, cap_slots_) - cap_slots_;
  overdraft_slots_ = std::min(overdraft_slots_.load(), wanted);
}

Status SlotPool::assume_reserved(uint64_t bytes) {
  const BlockingScope blocking;
  const Lock host(host_mutex_);
  const uint64_t lacking = bytes - std::min(bytes, available_bytes());
  if (TRY(backend_.free_bytes()) < round_up(lacking, segment_bytes_)) return {};
  for (uint64_t added = 0; added < lacking; added += segment_bytes_) add_unreserved();
  return {};
}

void SlotPool::add_unreserved() {
  const Lock lock(mutex_);
  ready_.insert(claim_free_slot());
  recount();
}

Status SlotPool::reserve_up_to(uint64_t bytes) {
  while (available_bytes() < bytes) {
    bool was_loose = false;
    {
      const Lock lock(mutex_);
      if (used_count_ + ready_.size() >= limit_slots()) break;
      was_loose = !loose_.empty();
    }
    const Status reserved = reserve_one();
    if (!is_lack_of_space(reserved.code())) TRY(reserved);
    // A loose slot with holes gives its space back as it fails, and the next may do better.
    if (reserved.ok() || was_loose) continue;
    if (std::exchange(has_swept_, true) || !backend_.traits().appends) break;
    TRY(release_unknown_slots());
  }
  return {};
}

Status SlotPool::sweep() {
  const Lock host(host_mutex_);
  return release_unknown_slots();
}

Status SlotPool::erase(uint32_t slot, uint64_t offset) {
  TRY(backend_.release(slot, offset));
  if (backend_.traits().makes_holes) return {};
  return backend_.write({slot}, offset, std::string(segment_bytes_ - offset, '\0'));
}

Status SlotPool::erase_unknown_slots() {
  const Lock host(host_mutex_);
  TRY(release_unknown_slots());
  if (backend_.traits().makes_holes) return {};
  const absl::btree_set<uint32_t> known = [this] {
    const Lock lock(mutex_);
    return known_;
  }();
  for (uint32_t slot = 0; !known.empty() && slot < *known.rbegin(); ++slot) {
    if (!known.contains(slot)) TRY(erase(slot, 0));
  }
  return {};
}

Status SlotPool::release_unknown_slots() {
  std::vector<SegmentId> known;
  {
    const Lock lock(mutex_);
    for (const uint32_t slot : known_) known.push_back({slot});
  }
  return backend_.remove_all_but(known);
}

Status SlotPool::reserve_one() {
  uint32_t slot = 0;
  {
    const Lock lock(mutex_);
    slot = claim_free_slot();
  }
  Status reserved = backend_.reserve(slot);
  // A reservation that fails may still have taken some space.
  if (!reserved.ok()) (void)backend_.release(slot, 0);
  const Lock lock(mutex_);
  if (reserved.ok()) {
    ready_.insert(slot);
    recount();
  } else {
    forget(slot);
  }
  return reserved;
}

uint32_t SlotPool::claim_free_slot() {
  // On a full host, loose slots hold the only space that there is.
  if (!loose_.empty()) return loose_.extract(loose_.begin()).value();
  for (auto it = known_.lower_bound(all_known_below_);
       it != known_.end() && *it == all_known_below_; ++it) {
    ++all_known_below_;
  }
  known_.insert(all_known_below_);
  return all_known_below_++;
}

Status SlotPool::trim(uint64_t reserved, uint64_t spare) {
  {
    const Lock host(host_mutex_);
    if (spare == 0) {
      // Keep the lowest slots, so that the file can shrink.
      const Lock lock(mutex_);
      loose_.merge(ready_);
      recount();
    }
    TRY(reserve_up_to(reserved));
  }
  for (;;) {
    const Lock host(host_mutex_);
    uint32_t slot = 0;
    uint32_t end = 0;
    {
      const Lock lock(mutex_);
      if (loose_.size() * segment_bytes_ <= spare) return {};
      slot = loose_.extract(std::prev(loose_.end())).value();
      forget(slot);
      end = known_.empty() ? 0 : *known_.rbegin() + 1;
    }
    TRY(slot >= end ? backend_.release_from(end) : backend_.release(slot, 0));
  }
}

SegmentId SlotPool::take() {
  for (;;) {
    if (const std::optional<SegmentId> segment = take_ready()) return *segment;
    const Lock host(host_mutex_);
    if (!reserve_one().ok()) add_unreserved();
  }
}

std::optional<SegmentId> SlotPool::take_ready() {
  const Lock lock(mutex_);
  if (ready_.empty()) return std::nullopt;
  const uint32_t slot = ready_.extract(ready_.begin()).value();
  ++used_count_;
  recount();
  open_bytes_ += segment_bytes_;
  return SegmentId{slot, next_serial_++};
}

void SlotPool::free_segment(SegmentId segment) {
  const bool is_usable = segment.slot >= first_usable_slot_;
  if (!is_usable) (void)backend_.release(segment.slot, 0);
  {
    const Lock lock(mutex_);
    if (is_usable) loose_.insert(segment.slot);
    if (!is_usable) forget(segment.slot);
    --used_count_;
    lower_overdraft();
    recount();
  }
  (void)backend_.remove(segment);  // If it stays, it costs only space.
}

void SlotPool::forget(uint32_t slot) {
  known_.erase(slot);
  all_known_below_ = std::max(std::min(all_known_below_, slot), first_usable_slot_);
}

void SlotPool::recount() {
  const uint64_t allowed = limit_slots() - std::min(limit_slots(), used_count_.load());
  ready_bytes_ = std::min<uint64_t>(ready_.size(), allowed) * segment_bytes_;
}

}  // namespace bigdir
