#pragma once

#include <functional>
#include <optional>
#include <thread>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// How long until a job has more to do. Nothing means: not before it is woken.
using NextTurn = std::optional<Duration>;

// A thread that runs one job whenever it is woken or the job's own delay is up.
class Worker {
 public:
  // Interrupts a turn that is waiting.
  ~Worker();

  // `name` has at most 15 characters. The thread takes no signals.
  void start(const char* name, std::function<NextTurn()> job);
  // Waits for the present turn to end. An interrupt of the caller is passed on to that turn.
  void stop();
  // The same, but waits only for a moment. False if the turn has not ended yet.
  bool try_stop();
  // Any thread may call, with any lock held. Does nothing visible unless started.
  void wake();

 private:
  // False when it is time to stop.
  bool wait(NextTurn delay);
  void run(const std::function<NextTurn()>& job);

  Mutex mutex_;
  Condition changed_;
  bool woken_ GUARDED_BY(mutex_) = false;
  bool stopping_ GUARDED_BY(mutex_) = false;
  bool ended_ GUARDED_BY(mutex_) = false;
  Status interrupt_ GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace bigdir
