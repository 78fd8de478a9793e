#pragma once

#include <absl/container/btree_set.h>

#include <atomic>
#include <span>

#include "base/mutex.h"
#include "engine/backend/backend.h"

namespace bigdir {

inline constexpr uint64_t kMaxSlots = (uint64_t{1} << 31) - 1;

// Allocates segments, and reserves the host's space for them in advance. Any thread may call.
//
// A slot is *used* by a segment, *ready* with its space reserved, *loose* when it is free but may
// still take up space, or else unknown to the pool.
class SlotPool {
 public:
  // A cap of zero leaves the limit to the host. `used` is in order of slot.
  SlotPool(Backend& backend, uint64_t cap_bytes, uint64_t next_serial,
           std::span<const SegmentId> used);

  // The bytes that can be written without asking the host, or passing the cap. It takes no lock.
  uint64_t available_bytes() const { return ready_bytes_ + open_bytes_; }
  uint64_t used_bytes() const { return used_count_ * segment_bytes_; }
  // What the volume takes of the host, whether it is in use or not.
  uint64_t allocated_bytes();
  uint64_t next_serial() const { return next_serial_; }
  // Whether the available space lies beyond the cap, so that only deletes and overwrites may use
  // it.
  bool is_past_cap() const { return overdraft_slots_ > 0; }
  // Whether the cap keeps the available space from growing, whatever the host has.
  bool is_at_cap();
  uint64_t bytes_below_cap() const {
    return (cap_slots_ - std::min(cap_slots_, used_count_.load())) * segment_bytes_;
  }

  // Raises the available space to `bytes`, or as far as the cap and the host allow.
  Status reserve(uint64_t bytes);
  // The same past the cap, until enough has been freed for `bytes` to fit below it.
  Status reserve_past_cap(uint64_t bytes);
  // The same for a host that cannot reserve space: it only checks the host's free space.
  Status assume_reserved(uint64_t bytes);
  // Gives the host back all but `reserved` bytes of ready slots and `spare` bytes of loose slots.
  Status trim(uint64_t reserved, uint64_t spare);
  // Gives the host back the slots that earlier mounts left behind.
  Status sweep();
  // These two destroy stale data: in one slot from `offset` on, and in every free slot.
  Status erase(uint32_t slot, uint64_t offset);
  Status erase_unknown_slots();

  // A new segment. Its bytes count as available until they are `consume`d. If no slot is ready this
  // passes the cap, and does without a reservation if it must, since work that has been accepted
  // must be finished.
  SegmentId take();
  void consume(uint64_t bytes) { open_bytes_ -= bytes; }
  // No superblock refers to the segment any more.
  void free_segment(SegmentId segment);

 private:
  Status reserve_one() REQUIRES(host_mutex_) EXCLUDES(mutex_);
  Status reserve_up_to(uint64_t bytes) REQUIRES(host_mutex_) EXCLUDES(mutex_);
  // They include the last mount's reserve, which on a full host is the only space to be had.
  Status release_unknown_slots() REQUIRES(host_mutex_) EXCLUDES(mutex_);
  std::optional<SegmentId> take_ready() EXCLUDES(mutex_);
  uint32_t claim_free_slot() REQUIRES(mutex_);
  void add_unreserved() EXCLUDES(mutex_);
  uint64_t limit_slots() const { return cap_slots_ + overdraft_slots_; }
  void forget(uint32_t slot) REQUIRES(mutex_);
  void lower_overdraft() REQUIRES(mutex_);
  void recount() REQUIRES(mutex_);

  Backend& backend_;
  const uint64_t segment_bytes_;
  const uint64_t cap_slots_;
  const uint32_t first_usable_slot_;

  // Held while the host is asked for space or given it back. Taken before `mutex_`.
  Mutex host_mutex_;
  bool has_swept_ GUARDED_BY(host_mutex_) = false;
  Mutex mutex_;
  absl::btree_set<uint32_t> known_ GUARDED_BY(mutex_);
  absl::btree_set<uint32_t> ready_ GUARDED_BY(mutex_);
  absl::btree_set<uint32_t> loose_ GUARDED_BY(mutex_);
  uint32_t all_known_below_ GUARDED_BY(mutex_);              // Of the usable ones.
  uint64_t overdraft_reserve_slots_ GUARDED_BY(mutex_) = 0;  // What `reserve_past_cap` asked for.

  std::atomic<uint64_t> next_serial_;
  std::atomic<uint64_t> used_count_;
  std::atomic<uint64_t> overdraft_slots_ = 0;
  std::atomic<uint64_t> ready_bytes_ = 0;
  std::atomic<uint64_t> open_bytes_ = 0;
};

}  // namespace bigdir
