#pragma once

#include <functional>
#include <optional>
#include <thread>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// The delay until a job should run again, or nothing to wait until it is woken.
using NextRun = std::optional<Duration>;

// A thread that runs one job whenever it is woken or the job's own delay is up.
class Worker {
 public:
  // Cancels the job's waits, and stops.
  ~Worker();

  // `name` has at most 15 characters. The thread takes no signals.
  void start(const char* name, std::function<NextRun()> job);
  // Waits for the job to return. An interrupt of the caller is passed on to it.
  void stop();
  // The same, but waits only for a moment. False if the job is still running.
  bool try_stop();
  // Any thread may call, with any lock held. Does nothing visible unless started.
  void wake();

 private:
  // False when it is time to stop.
  bool wait(NextRun delay);
  void run(const std::function<NextRun()>& job);

  Mutex mutex_;
  Condition changed_;
  bool woken_ GUARDED_BY(mutex_) = false;
  bool stopping_ GUARDED_BY(mutex_) = false;
  bool ended_ GUARDED_BY(mutex_) = false;
  Status interrupt_ GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace bigdir
