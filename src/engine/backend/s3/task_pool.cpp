#include "engine/backend/s3/task_pool.h"

#include "base/blocking.h"
#include "base/interrupt.h"
#include "engine/backend/s3/waiting.h"

namespace bigdir::s3 {

TaskPool::~TaskPool() {
  const Lock lock(mutex_);
  stopping_ = true;
  submitted_.notify_all();
}

void TaskPool::submit(std::function<void()> task) {
  if (max_threads_ == 0) return task();
  const Lock lock(mutex_);
  tasks_.push_back(std::move(task));
  submitted_.notify_one();
  if (workers_.size() < std::min(running_ + tasks_.size(), max_threads_)) {
    workers_.emplace_back().start(thread_name_, [this] {
      work();
      return NextTurn();
    });
  }
}

void TaskPool::work() {
  const InterruptScope until_stopped([this] {
    const Lock lock(mutex_);
    return stopping_ ? Error(Error::kCancelled) : Status();
  });
  const Lock lock(mutex_);
  while (!stopping_) {
    if (tasks_.empty()) {
      submitted_.wait(mutex_);
      continue;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++running_;
    mutex_.unlock();
    std::exchange(task, nullptr)();
    mutex_.lock();
    --running_;
    finished_.notify_all();
  }
}

Status TaskPool::drain() {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  return wait_until(finished_, mutex_, [this] {
    mutex_.assume_held();
    return running_ == 0 && tasks_.empty();
  });
}

}  // namespace bigdir::s3
