#include "base/worker.h"

#include <utility>

#include "base/interrupt.h"
#include "base/thread.h"

namespace bigdir {

void Worker::start(const char* name, std::function<NextRun()> job) {
  thread_ = start_thread(name, [this, job = std::move(job)] { run(job); });
}

void Worker::run(const std::function<NextRun()>& job) {
  const InterruptScope scope([this] {
    const Lock lock(mutex_);
    return interrupt_;
  });
  while (wait(job())) {
  }
  const Lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

Worker::~Worker() {
  const InterruptScope scope([] { return Status(Error(Error::kCancelled)); });
  stop();
}

void Worker::stop() {
  while (!try_stop()) {
  }
}

bool Worker::try_stop() {
  if (!thread_.joinable()) return true;
  const Status interrupt = check_interrupt();
  {
    const Lock lock(mutex_);
    stopping_ = true;
    if (!interrupt.ok()) interrupt_ = interrupt;
    changed_.notify_all();
    if (!ended_) changed_.wait_for(mutex_, kInterruptPollGap);
    if (!ended_) return false;
  }
  thread_.join();
  return true;
}

void Worker::wake() {
  const Lock lock(mutex_);
  if (!std::exchange(woken_, true)) changed_.notify_all();
}

bool Worker::wait(NextRun delay) {
  const Lock lock(mutex_);
  while (!woken_ && !stopping_ && delay != Duration::zero()) {
    if (!delay) {
      changed_.wait(mutex_);
    } else if (!changed_.wait_for(mutex_, *delay)) {
      break;
    }
  }
  woken_ = false;
  return !stopping_;
}

}  // namespace bigdir
