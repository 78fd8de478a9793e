#pragma once

#include <mutex>

#include "engine/admission.h"
#include "engine/recovery.h"

namespace bigdir {

// The parts of the engine that a read-only volume does without. Any thread may call.
class Writer {
 public:
  Writer(EngineContext& context, Recovered recovered);
  ~Writer();

  // Marks the volume as in use, tidies up after a crash, and starts the background work.
  Status open();
  Status admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
    context_.mutex.assume_held();
    return admission_.admit(tx, bytes, intent);
  }
  Status sync() { return committer_.await_commit(); }
  void run_background_work() { scheduler_.run_background_work(); }
  Status checkpoint(bool seal_segments = false);
  Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on);
  // From now on an outage is waited out only for the backend's timeout.
  void begin_closing();
  // An error says which changes were not stored.
  Status close();

  Status create_snapshot(const std::string& name);
  Status delete_snapshot(const std::string& name);
  std::vector<Snapshot> snapshots();

  uint64_t cap_bytes() const { return cap_bytes_; }
  // Counts what is not yet written, and what is held back, as taken.
  uint64_t taken_bytes();
  uint64_t allocated_bytes() { return slots_.allocated_bytes(); }
  void report(Stats& stats);

 private:
  void stop_threads();
  Status store_all() REQUIRES(checkpointer_.mutex);
  Status explain_failure(const Error& cause);
  // Runs `work` as a job that holds the checkpointer's mutex.
  Status with_checkpointer(std::function<Status()> work);
  Status recount() REQUIRES(checkpointer_.mutex);
  Status erase_unused_space() REQUIRES(checkpointer_.mutex);
  Result<bool> clean_once(const Cleaner::Policy& policy);
  Status take_snapshot(const std::string& name) EXCLUDES(checkpointer_.mutex);
  Status drop_snapshot(const std::string& name) EXCLUDES(checkpointer_.mutex);
  // Only a checkpoint tells what deleting has freed.
  void count_freed_space();
  Status give_back_space() REQUIRES(checkpointer_.mutex);

  EngineContext& context_;
  const uint64_t cap_bytes_;
  const uint64_t first_serial_;
  // After a crash, the segments to keep while removing what it left behind.
  std::optional<std::vector<SegmentId>> survivors_;
  const bool usage_table_was_rebuilt_;
  std::once_flag closing_;
  SlotPool slots_;
  RetryingBackend backend_;
  Committer committer_;
  Checkpointer checkpointer_;
  Cleaner cleaner_;
  Scheduler scheduler_;
  Admission admission_;
};

}  // namespace bigdir
