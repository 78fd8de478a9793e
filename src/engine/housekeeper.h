#pragma once

#include "base/worker.h"
#include "engine/cleaner.h"
#include "engine/room.h"

namespace bigdir {

// Decides when to commit, checkpoint, clean and give space back, on two threads so that a long
// checkpoint delays no commit.
class Housekeeper {
 public:
  Housekeeper(Core& core, SlotPool& slots, Committer& committer, Checkpointer& checkpointer,
              Cleaner& cleaner, uint64_t cap_bytes);

  void start();
  bool try_stop();
  // Does on the calling thread whatever is due.
  void tend();
  // Hears that space was freed by something other than a step.
  void wake() { checkpoint_worker_.wake(); }

  // Hears that a change is about to be made.
  void expect_change(State& state) REQUIRES(core_.mutex);
  // No more than can be written in about half a second, or else an fsync would wait too long.
  uint64_t dirty_limit_bytes() const;
  Room room() const { return {core_, slots_, cap_bytes_}; }

 private:
  // The segments that are kept only for readers that cannot pin them.
  struct Graves {
    uint64_t past_grace_bytes = 0;
    bool any_in_grace = false;
  };

  NextTurn commit_turn();
  void reserve_ahead();
  NextTurn checkpoint_turn();
  Result<NextTurn> keep_house();
  bool commit_is_urgent(const State& state) const;
  bool checkpoint_is_urgent(const State& state) const;
  Graves count_graves() REQUIRES(checkpointer_.mutex);

  Core& core_;
  SlotPool& slots_;
  Committer& committer_;
  Checkpointer& checkpointer_;
  Cleaner& cleaner_;
  const BackendTraits traits_;
  const uint64_t cap_bytes_;

  // When each worker was last told that its work is urgent.
  uint64_t urged_epoch_ GUARDED_BY(core_.mutex) = 0;
  bool urged_checkpoint_ GUARDED_BY(core_.mutex) = false;
  Duration last_change_ GUARDED_BY(core_.mutex){};
  Duration last_checkpoint_ GUARDED_BY(checkpointer_.mutex){};

  Worker commit_worker_;
  Worker checkpoint_worker_;
};

}  // namespace bigdir
