#pragma once

#include <absl/container/flat_hash_set.h>

#include "base/stats.h"
#include "base/worker.h"
#include "fs/following.h"
#include "server/fuse/cache_invalidator.h"

namespace bigdir::fuse {

// Lets the kernel keep what a follower answers for as long as nothing is committed, and recalls it
// all before the follower moves on. Any thread may call.
//
// A *term* is one hold on the follower's state. It begins when a reply is wanted, and ends at the
// next commit or when its time is up. No grant outlives that time, so an idle mount stops asking
// its storage, and a slow recall has an end.
class Delegations {
 public:
  enum class Term : uint64_t { kNone };

  Delegations(CacheInvalidator& invalidator, uint64_t budget_bytes)
      : invalidator_(invalidator), budget_bytes_(budget_bytes) {}

  // Call before requests are served. `on_recall` drops the caches other than the kernel's.
  void start(Following& following, std::function<void()> on_recall);
  // Requests must be served until it returns.
  void stop();

  // Ask before reading the answer.
  Term term() const { return term_; }
  // For how long the kernel may keep the attributes of `ino`, and its name in `dir` if it has one.
  // Zero if they would not be recalled. Nothing that waits may come between this and the reply.
  std::chrono::seconds grant(Term term, Ino ino, Ino dir, std::string_view name);
  // Whether an answer that is read from now on will be covered by `on_recall`.
  bool is_granting();

  void report(Stats& stats) const;

 private:
  struct Granted {
    absl::flat_hash_set<Ino> inodes;
    absl::flat_hash_set<std::pair<Ino, std::string>> names;
    uint64_t bytes = 0;
  };

  Duration time_left() const { return term_end_.load() - Environment::system().uptime(); }
  NextRun step();
  NextRun begin_term();
  void end_term();
  void recall(const Granted& granted);

  CacheInvalidator& invalidator_;
  const uint64_t budget_bytes_;
  Following* following_ = nullptr;
  std::function<void()> on_recall_;
  std::atomic<bool> is_wanted_ = false;

  // The worker's own.
  uint64_t terms_ = 0;
  Duration next_try_{};

  mutable Mutex mutex_;
  std::atomic<Term> term_ = Term::kNone;  // Ended under the lock.
  std::atomic<Duration> term_end_{};
  Granted granted_ GUARDED_BY(mutex_);

  Worker worker_;  // Last, since its thread uses the others.
};

}  // namespace bigdir::fuse
