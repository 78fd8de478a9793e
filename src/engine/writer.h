#pragma once

#include "engine/admission.h"
#include "engine/recovery.h"

namespace bigdir {

// The parts of the engine that a read-only volume does without. Any thread may call.
class Writer {
 public:
  Writer(Core& core, Recovered recovered);

  // Marks the volume as in use, tidies up after a crash, and starts the background work.
  Status open();
  Status admit(Access& access, uint64_t bytes, Intent intent) {
    core_.mutex.assume_held();
    return admission_.admit(access, bytes, intent);
  }
  Status sync() { return committer_.commit(); }
  void tend() { housekeeper_.tend(); }
  Status checkpoint();
  Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on);
  Status close();

  Status create_snapshot(const std::string& name);
  Status delete_snapshot(const std::string& name);
  std::vector<Snapshot> snapshots();

  uint64_t cap_bytes() const { return cap_bytes_; }
  // Counts what is not yet written, and what is held back, as taken.
  uint64_t taken_bytes();
  uint64_t held_bytes() const { return slots_.used_bytes() + slots_.room_bytes(); }
  void report(Stats& stats);

 private:
  Status give_back_space() REQUIRES(checkpointer_.mutex);

  Core& core_;
  const uint64_t cap_bytes_;
  const uint64_t first_serial_;
  // After a crash, the segments to keep while removing what it left behind.
  std::optional<std::vector<SegmentId>> survivors_;
  SlotPool slots_;
  Committer committer_;
  Checkpointer checkpointer_;
  Cleaner cleaner_;
  Housekeeper housekeeper_;
  Admission admission_;
};

}  // namespace bigdir
