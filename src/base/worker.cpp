#include "base/worker.h"

#include <pthread.h>

#include <csignal>
#include <utility>

namespace bigdir {

void Worker::start(const char* name, std::function<NextTurn()> job) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this, name, job = std::move(job)] {
    pthread_setname_np(pthread_self(), name);
    while (wait(job())) {
    }
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Worker::stop() {
  if (!thread_.joinable()) return;
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Worker::wake() {
  const Lock lock(mutex_);
  if (!std::exchange(woken_, true)) changed_.notify_one();
}

bool Worker::wait(NextTurn delay) {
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
