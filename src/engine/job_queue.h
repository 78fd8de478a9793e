#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "base/worker.h"
#include "engine/retrying_backend.h"

namespace bigdir {

// Does work for callers on a thread of its own. A commit or checkpoint cannot be left half done,
// however long an outage lasts, and this lets its caller stop waiting. Any thread may call.
class JobQueue {
 public:
  JobQueue(RetryingBackend& backend, Environment& environment)
      : backend_(backend), environment_(environment) {}

  // Unless it has been started and not stopped, callers do the work themselves.
  void start(const char* name);
  bool try_stop();

  // The result of `work`, or else the interrupt or outage that ended the wait. Work that has begun
  // by then goes on, so it must own what it uses.
  Status run(std::function<Status()> work);

 private:
  struct Job {
    std::function<Status()> work;
    std::optional<Status> result;
    Condition done;
  };

  NextRun run_next();

  RetryingBackend& backend_;
  Environment& environment_;
  Mutex mutex_;
  bool running_ GUARDED_BY(mutex_) = false;
  std::deque<std::shared_ptr<Job>> waiting_ GUARDED_BY(mutex_);
  Worker worker_;
};

}  // namespace bigdir
