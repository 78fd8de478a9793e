#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// Runs tasks by priority, then in order. Threads start on demand and take no signals, so an unused
// pool costs nothing and survives a fork. Any thread may call, a task too.
class ThreadPool {
 public:
  using Task = std::function<void()>;
  enum Priority : uint8_t { kHigh, kMedium, kLow };

  // `name` is for the threads, and has at most 15 characters.
  ThreadPool(const char* name, size_t max_threads) : name_(name), max_threads_(max_threads) {}
  // Drops the queued tasks, interrupts the running ones with kCancelled, and waits for those. If
  // one may be stuck in a system call, leak the pool unless `wait_until_idle` succeeds.
  ~ThreadPool();

  // If no thread can be started, the task waits for a busy one or for the next submission.
  void submit(Task task, Priority priority = kLow) EXCLUDES(mutex_);
  // The same, but a pool that has no thread and can start none runs the task on the caller's.
  void submit_or_run(Task task, Priority priority = kLow) EXCLUDES(mutex_);
  // Drops the task and returns false unless a thread can take it at once.
  bool try_submit(Task task) EXCLUDES(mutex_);
  // The running tasks may never end, so their threads stop counting toward the maximum.
  void abandon_running() EXCLUDES(mutex_);

  uint64_t submitted() const EXCLUDES(mutex_);
  // Queued or running.
  size_t unfinished() const EXCLUDES(mutex_);
  // False if tasks remain after that long.
  bool wait_until_idle(Duration timeout) EXCLUDES(mutex_);
  // Waits until no task remains, or the caller is interrupted.
  Status drain() EXCLUDES(mutex_);

 private:
  // Starts threads up to that number, as far as the maximum and the system allow. Returns how many
  // there are.
  size_t grow(size_t wanted) REQUIRES(mutex_);
  void enqueue(Task task, Priority priority) REQUIRES(mutex_);
  void work() EXCLUDES(mutex_);

  const char* const name_;
  const size_t max_threads_;
  mutable Mutex mutex_;
  Condition has_work_;
  Condition idle_;
  std::multimap<Priority, Task> queue_ GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ GUARDED_BY(mutex_);
  size_t abandoned_ GUARDED_BY(mutex_) = 0;
  size_t unfinished_ GUARDED_BY(mutex_) = 0;
  uint64_t submitted_ GUARDED_BY(mutex_) = 0;
  std::atomic<bool> stopping_ = false;  // Set under the lock.
};

}  // namespace bigdir
