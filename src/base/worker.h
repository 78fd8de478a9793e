#pragma once

#include <functional>
#include <optional>
#include <thread>

#include "base/environment.h"
#include "base/mutex.h"

namespace bigdir {

// How long until a job has more to do. Nothing means: not before it is woken.
using NextTurn = std::optional<Duration>;

// A thread that runs one job whenever it is woken or the job's own delay is up.
class Worker {
 public:
  ~Worker() { stop(); }

  // `name` has at most 15 characters. The thread takes no signals.
  void start(const char* name, std::function<NextTurn()> job);
  // Waits for the present turn to end.
  void stop();
  // Any thread may call, with any lock held. Does nothing visible unless started.
  void wake();

 private:
  // False when it is time to stop.
  bool wait(NextTurn delay);

  Mutex mutex_;
  Condition changed_;
  bool woken_ GUARDED_BY(mutex_) = false;
  bool stopping_ GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace bigdir
