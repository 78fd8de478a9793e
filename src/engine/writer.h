#pragma once

#include <mutex>

#include "engine/admission.h"
#include "engine/recovery.h"

namespace bigdir {

struct Space {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// A committed state, whose blocks stay where they are for as long as this exists.
struct HeldState {
  Superblock superblock;
  Checkpointer::Hold hold;
};

// A clone's pin, and the superblock that the clone starts with but for its own identity.
struct PinnedState {
  Pin pin;
  Superblock superblock;
};

// The parts of the engine that a read-only volume does without. Any thread may call.
class Writer {
 public:
  // Moves the usage table and the log's segments out of `recovered`.
  Writer(EngineContext& context, Recovered& recovered);
  ~Writer();

  // Marks the volume as in use, tidies up after a crash, and starts the background work.
  Status open(const Recovered& recovered);
  Status admit(kv::WriteTransaction& tx, uint64_t bytes, Intent intent) {
    context_.mutex.assume_held();
    return admission_.admit(tx, bytes, intent);
  }
  bool has_room(const kv::ReadTransaction& tx, uint64_t bytes) const {
    return admission_.has_room(tx.state(), bytes);
  }
  Status sync() { return committer_.await_commit(); }
  Status rewrite_superblock() { return committer_.rewrite_superblock(); }
  // Does what is due, for an engine without threads.
  void run_background_work() { scheduler_.run_background_work(); }
  Status checkpoint(bool seal_segments = false);
  // Empties every segment that has dead space, for as long as `go_on` agrees. In a file, no dead
  // byte is left but in segments that snapshots hold, where moving would cost more than it frees.
  // With `recounts`, it also frees the blocks that damage had lost track of.
  Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on, bool recounts = true);
  // Joins the segments that are so small or empty that at most a fifth of their cost is needed.
  Status join_small_segments();
  // Counts the live bytes anew, unless the tree has damage. Writers wait.
  Status recount() EXCLUDES(checkpointer_.mutex);
  // See Mender::mend_all.
  Result<uint64_t> mend() { return mender_.mend_all(); }
  // Has all that was done before the call.
  Result<HeldState> hold();
  // Call when a HeldState has gone.
  void wake() { scheduler_.wake(); }
  // From now on an outage is waited out only for the backend's timeout.
  void begin_closing();
  // An error says which changes were not stored.
  Status close();

  Status create_snapshot(const std::string& name);
  Status delete_snapshot(const std::string& name);
  // Makes that tree and its counters the present, on a new timeline. The first counter never goes
  // back. It needs an engine without threads, over which nothing is cached.
  Status roll_back(const std::string& name);
  std::vector<Snapshot> snapshots();

  // Pins that snapshot, or the present if the name is empty. A pin that exists stays as it is.
  Status add_pins(std::vector<Pin> pins, const std::string& snapshot);
  Status remove_pins(std::vector<uint64_t> ids);
  Result<std::optional<PinnedState>> pinned_state(uint64_t pin);
  // Copies into a clone all that its trees have of its parent's, and drops the pins on them. It
  // needs an engine without threads, and waits out no outage.
  Status copy_inherited();

  // What is not yet written, and the reserve, count as used.
  Result<Space> space();
  void report(Stats& stats);

 private:
  friend class Adoption;

  // Only a file's cap counts slots.
  uint64_t slot_cap_bytes() const { return context_.backend.traits().appends ? cap_bytes_ : 0; }
  void stop_threads();
  Result<const Snapshot*> snapshot_named(const std::string& name) REQUIRES(checkpointer_.mutex);
  Status explain_failure(const Error& cause);
  Status erase_unused_space() EXCLUDES(checkpointer_.mutex);
  Result<bool> clean_once(const Cleaner::Policy& policy);
  // Checkpoints if much was deleted, since only that counts the freed space.
  void count_freed_space();
  Status give_back_space() REQUIRES(checkpointer_.mutex);

  EngineContext& context_;
  const uint64_t cap_bytes_;
  const uint64_t first_serial_;
  std::once_flag closing_;
  SlotPool slots_;
  RetryingBackend backend_;
  Committer committer_;
  Checkpointer checkpointer_;
  Cleaner cleaner_;
  Mender mender_;
  Scheduler scheduler_;
  Admission admission_;
  Checkpointer::Hold abandoned_;  // The hold of a merge that failed.
};

}  // namespace bigdir
