#pragma once

#include <array>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "base/environment.h"
#include "base/mutex.h"

namespace bigdir::proxy {

// Threads that run jobs by urgency and then in order, started as they are needed. Any thread may
// call.
class Crew {
 public:
  using Job = std::function<void()>;
  enum Urgency : uint8_t { kFirst, kSoon, kLater };

  explicit Crew(size_t max_threads) : wanted_threads_(max_threads), max_threads_(max_threads) {}
  // Waits for every job.
  ~Crew();

  void post(Job job, Urgency urgency = kLater) EXCLUDES(mutex_);
  // The jobs that are running may never end, so their threads no longer count.
  void write_off_running() EXCLUDES(mutex_);
  bool has_free_thread() const EXCLUDES(mutex_);

  uint64_t posted() const EXCLUDES(mutex_);
  size_t unfinished() const EXCLUDES(mutex_);
  // False if jobs remain after that long.
  bool wait_until_idle(Duration limit) EXCLUDES(mutex_);

 private:
  void start_threads() REQUIRES(mutex_);
  void work() EXCLUDES(mutex_);

  const size_t wanted_threads_;
  mutable Mutex mutex_;
  size_t max_threads_ GUARDED_BY(mutex_);
  Condition has_work_;
  Condition idle_;
  std::array<std::deque<Job>, kLater + 1> jobs_ GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ GUARDED_BY(mutex_);
  uint64_t posted_ GUARDED_BY(mutex_) = 0;
  size_t unfinished_ GUARDED_BY(mutex_) = 0;
  bool dismissed_ GUARDED_BY(mutex_) = false;
};

// A point in real time. Waits use it rather than the Environment, which may stand still.
class Deadline {
 public:
  explicit Deadline(Duration from_now) : at_(std::chrono::steady_clock::now() + from_now) {}

  Duration left() const { return at_ - std::chrono::steady_clock::now(); }

  // Waits for `done` to hold. False if the deadline comes first.
  template <class Predicate>
  bool wait(Condition& condition, Mutex& mutex, Predicate done) const REQUIRES(mutex) {
    while (!done()) {
      const Duration limit = left();
      if (limit <= Duration::zero()) return false;
      condition.wait_for(mutex, limit);
    }
    return true;
  }

 private:
  std::chrono::steady_clock::time_point at_;
};

}  // namespace bigdir::proxy
