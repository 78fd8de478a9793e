#pragma once

#include <atomic>

#include "engine/context.h"
#include "engine/job_queue.h"
#include "engine/usage_table.h"

namespace bigdir {

// What a checkpoint starts from: a frozen memtable, all of which is in the durable log.
struct CheckpointInput {
  const Memtable* memtable = nullptr;
  Counters counters{};
  Timeline timeline{};
  uint64_t log_end = 0;
  std::vector<WrittenSegment> written_segments;  // Since the last checkpoint.
  std::optional<SegmentId> open;                 // Where later commits go on writing.
};

// Makes epochs durable, and is the only writer of the superblock. Any thread may call.
//
// A commit freezes the open epoch, writes its pages and then its log, syncs, and replaces the
// superblock. Meanwhile the next epoch fills. What fails in spite of the backend's retries turns
// the volume read-only.
class Committer {
 public:
  // `written_segments` are those that the log in `superblock` refers to.
  Committer(EngineContext& context, RetryingBackend& backend, SlotPool& slots,
            const Superblock& superblock, std::vector<WrittenSegment> written_segments);

  // Returns once every earlier change is durable. Callers that wait together share one commit.
  Status commit() { return commit_up_to(last_epoch()); }
  // Also commits the cleaner's pages, which bypass admission.
  Status commit_now() { return commit_up_to(~uint64_t{0}); }
  // As `commit`, but an interrupt or an outage ends the wait.
  Status await_commit();
  JobQueue& jobs() { return jobs_; }
  // Commits, and freezes the memtable at that very point.
  Result<CheckpointInput> freeze_for_checkpoint(bool seal_segments);
  // Makes the checkpoint durable, and drops the log that it includes.
  // A rollback brings counters and a timeline of its own, as `state`.
  Status commit_checkpoint(const Checkpoint& checkpoint, uint64_t log_end,
                           const Snapshot* state = nullptr);
  // Between these two, the stored superblock goes on showing the state of the first, whose blocks
  // the caller keeps in place. So all commits and checkpoints count at once, or not at all.
  void begin_staging();
  Status end_staging();
  // Call between segments that no commit follows soon, so that a crash cannot reuse their serials.
  Status note_serials();

  // The last that was written.
  Superblock superblock();
  // Writes that again, over every copy.
  Status rewrite_superblock();
  // The first call upgrades a volume of an earlier format.
  Status mark_closed(bool closed);

  // Since the last checkpoint began.
  uint64_t log_blocks() const { return log_blocks_; }
  uint64_t written_bytes() const { return written_bytes_; }
  // How fast recent commits have been.
  uint64_t bytes_per_second() const { return bytes_per_second_; }
  void report(Stats& stats) const;

 private:
  struct Epoch {
    uint64_t number = 0;
    Memtable* memtable = nullptr;
    std::unique_ptr<DirtyPages> pages;
    std::vector<std::string_view> log;
    Counters counters{};
    uint64_t bytes = 0;
    std::vector<Pointer> pointers;  // Of the pages, once they are written.
  };

  // The newest that has a change.
  uint64_t last_epoch();
  Status commit_up_to(uint64_t wanted);
  Result<Epoch> freeze(bool with_memtable) REQUIRES(mutex_);
  Status finish(Epoch& epoch) REQUIRES(mutex_);
  Status write(Epoch& epoch) REQUIRES(mutex_);
  Mirror streams_for_log(uint64_t bytes) REQUIRES(mutex_);
  Status write_superblock(bool twice = false) REQUIRES(mutex_);
  void publish(const Epoch& epoch);
  void measure(uint64_t bytes, Duration took);

  EngineContext& context_;
  Backend& backend_;
  SlotPool& slots_;

  // Held for the whole of a commit. Taken before the context's.
  Mutex mutex_;
  Superblock superblock_ GUARDED_BY(mutex_);
  std::optional<Superblock> shown_ GUARDED_BY(mutex_);  // While commits are staged.
  Stream data_ GUARDED_BY(mutex_);
  Stream logs_ GUARDED_BY(mutex_);
  Stream twin_logs_ GUARDED_BY(mutex_);
  std::vector<WrittenSegment> recovered_segments_ GUARDED_BY(mutex_);
  // The pages of a commit that failed, which are still being read.
  std::unique_ptr<DirtyPages> unwritten_ GUARDED_BY(mutex_);

  std::atomic<uint64_t> durable_epoch_ = 0;
  std::atomic<uint64_t> log_blocks_;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> bytes_per_second_ = 100 * kMiB;
  std::atomic<uint64_t> commits_ = 0;
  std::atomic<Duration> committed_at_ = context_.environment.uptime();
  JobQueue jobs_;
};

}  // namespace bigdir
