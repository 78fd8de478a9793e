#pragma once

#include <absl/container/btree_map.h>

#include <atomic>
#include <deque>

#include "engine/transaction.h"

namespace bigdir {

// Keeps a read-only engine up with a writer elsewhere, by moving its state from commit to commit.
// Any thread may call.
//
// It moves at most once in each `poll_gap`, and transactions see when the interval ends. So every
// cached reply expires before the next state shows. The first transaction after that reads the
// superblock, and an idle follower sends no requests. Under a hold, only `check` reads it.
class Follower {
 public:
  // Whether a record had been made by the commit with these counters.
  using WasMade = absl::FunctionRef<bool(const Counters&)>;

  // `context` holds the state of `superblock`.
  Follower(EngineContext& context, const Superblock& superblock);

  // Runs `body` on the newest state or, if that cannot be had, on the present one.
  Status run(kv::LockMode mode, kv::Body body);
  // Runs `body` on the last state, of those shown here, that had `key`. ESTALE if there was none,
  // or its segments are gone. Once erased, such a key must never have come back.
  Status run_before_erasure(Key key, WasMade was_made, kv::Body body);
  // The `State::view` that a transaction would see now.
  uint64_t view();
  void report(Stats& stats);

  // As in fs/following.h.
  bool hold(std::function<void()> on_move);
  std::optional<Duration> check(Duration notice);
  void release();

 private:
  void keep_up();
  void poll() REQUIRES(refresh_mutex_);
  void note_contact(Duration start, const Status& outcome);
  Result<Superblock> read_superblock();
  Status refresh() REQUIRES(refresh_mutex_);
  Status move_to(const Superblock& superblock) REQUIRES(refresh_mutex_);
  void begin_interval(Duration length);
  Result<std::shared_ptr<State>> last_state_with(Key key, WasMade was_made);
  Result<std::shared_ptr<State>> past_state(const Superblock& superblock) REQUIRES(past_mutex_);

  EngineContext& context_;
  const Duration poll_gap_;
  std::atomic<Duration> next_poll_{};
  std::atomic<Duration> last_contact_{};
  std::atomic<uint64_t> moves_ = 0;
  std::atomic<bool> out_of_touch_ = false;
  std::atomic<bool> is_held_ = false;
  std::function<void()> on_move_ GUARDED_BY(context_.mutex);

  // Each of the two is held across reads, and taken before the context's.
  Mutex refresh_mutex_;
  Superblock superblock_ GUARDED_BY(refresh_mutex_);
  bool has_just_moved_ GUARDED_BY(refresh_mutex_) = false;  // At the last poll.
  // The log of `superblock_`, from its first block up to this one.
  std::string log_ GUARDED_BY(refresh_mutex_);
  uint64_t log_end_ GUARDED_BY(refresh_mutex_);

  Mutex past_mutex_;
  // The states that were shown before this one, oldest first.
  std::deque<Superblock> past_superblocks_ GUARDED_BY(past_mutex_);
  absl::btree_map<Key, Superblock> last_superblocks_ GUARDED_BY(past_mutex_);
  // The few that were rebuilt last, newest first, by the end of their log.
  std::deque<std::pair<uint64_t, std::shared_ptr<State>>> past_states_ GUARDED_BY(past_mutex_);
};

}  // namespace bigdir
