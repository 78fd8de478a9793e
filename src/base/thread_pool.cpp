#include "base/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/blocking.h"
#include "base/interrupt.h"
#include "base/thread.h"

namespace bigdir {

ThreadPool::~ThreadPool() {
  std::vector<std::thread> threads;
  {
    const Lock lock(mutex_);
    stopping_ = true;
    threads.swap(threads_);
  }
  has_work_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::submit(Task task, Priority priority) {
  const Lock lock(mutex_);
  enqueue(std::move(task), priority);
  grow(unfinished_);
}

void ThreadPool::submit_or_run(Task task, Priority priority) {
  {
    const Lock lock(mutex_);
    if (grow(unfinished_ + 1) > 0 || stopping_) return enqueue(std::move(task), priority);
  }
  task();
}

bool ThreadPool::try_submit(Task task) {
  const Lock lock(mutex_);
  if (grow(unfinished_ + 1) <= unfinished_) return false;
  enqueue(std::move(task), kLow);
  return true;
}

void ThreadPool::abandon_running() {
  constexpr size_t kMaxAbandoned = 1024;
  const Lock lock(mutex_);
  abandoned_ = std::min(unfinished_ - queue_.size(), kMaxAbandoned);
  grow(unfinished_);
}

uint64_t ThreadPool::submitted() const {
  const Lock lock(mutex_);
  return submitted_;
}

size_t ThreadPool::unfinished() const {
  const Lock lock(mutex_);
  return unfinished_;
}

bool ThreadPool::wait_until_idle(Duration timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const Lock lock(mutex_);
  while (unfinished_ > 0 && idle_.wait_for(mutex_, deadline - std::chrono::steady_clock::now())) {
  }
  return unfinished_ == 0;
}

Status ThreadPool::drain() {
  const BlockingScope blocking;
  while (!wait_until_idle(kInterruptPollGap)) TRY(check_interrupt());
  return {};
}

size_t ThreadPool::grow(size_t wanted) {
  try {
    while (!stopping_ && threads_.size() < std::min(wanted, max_threads_ + abandoned_)) {
      threads_.reserve(max_threads_ + abandoned_);  // A started thread must not be dropped.
      threads_.push_back(start_thread(name_, [this] { work(); }));
    }
  } catch (const std::system_error&) {
    // The process is out of threads or address space. Those that exist will do.
  }
  return threads_.size();
}

void ThreadPool::enqueue(Task task, Priority priority) {
  queue_.emplace(priority, std::move(task));
  ++submitted_;
  ++unfinished_;
  has_work_.notify_one();
}

void ThreadPool::work() {
  const InterruptScope scope([this] { return stopping_ ? Error(Error::kCancelled) : Status(); });
  const Lock lock(mutex_);
  while (!stopping_) {
    if (queue_.empty()) {
      has_work_.wait(mutex_);
      continue;
    }
    Task task = std::move(queue_.extract(queue_.begin()).mapped());
    mutex_.unlock();
    // What the task owns is destroyed without the lock too, since that may block.
    std::exchange(task, nullptr)();
    mutex_.lock();
    if (--unfinished_ == 0) idle_.notify_all();
  }
}

}  // namespace bigdir
