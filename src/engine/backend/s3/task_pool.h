#pragma once

#include <deque>
#include <functional>
#include <list>

#include "base/result.h"
#include "base/worker.h"

namespace bigdir::s3 {

// Runs tasks, oldest first, on threads that it starts as they are needed. Any thread may call.
class TaskPool {
 public:
  // With no threads, `submit` runs the task itself.
  TaskPool(const char* thread_name, size_t max_threads)
      : thread_name_(thread_name), max_threads_(max_threads) {}
  // Drops the tasks that have not begun, and interrupts the others with ECANCELED.
  ~TaskPool();

  void submit(std::function<void()> task);
  // Returns once no task is left.
  Status drain();

 private:
  void work();

  const char* const thread_name_;
  const size_t max_threads_;
  Mutex mutex_;
  Condition submitted_;
  Condition finished_;
  std::deque<std::function<void()>> tasks_ GUARDED_BY(mutex_);
  size_t running_ GUARDED_BY(mutex_) = 0;
  bool stopping_ GUARDED_BY(mutex_) = false;
  std::list<Worker> workers_;
};

}  // namespace bigdir::s3
