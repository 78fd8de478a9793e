#include "fs/proxy/crew.h"

#include <algorithm>
#include <csignal>
#include <system_error>

namespace bigdir::proxy {

Crew::~Crew() {
  std::vector<std::thread> threads;
  {
    const Lock lock(mutex_);
    while (unfinished_ > 0 && !threads_.empty()) idle_.wait(mutex_);
    dismissed_ = true;
    threads.swap(threads_);
  }
  has_work_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

uint64_t Crew::posted() const {
  const Lock lock(mutex_);
  return posted_;
}

size_t Crew::unfinished() const {
  const Lock lock(mutex_);
  return unfinished_;
}

bool Crew::wait_until_idle(Duration limit) {
  const Lock lock(mutex_);
  return Deadline(limit).wait(idle_, mutex_, [&] {
    mutex_.assume_held();
    return unfinished_ == 0;
  });
}

void Crew::post(Job job, Urgency urgency) {
  const Lock lock(mutex_);
  jobs_[urgency].push_back(std::move(job));
  ++posted_;
  ++unfinished_;
  has_work_.notify_one();
  start_threads();
}

void Crew::write_off_running() {
  constexpr size_t kMaxWrittenOff = 1024;
  const Lock lock(mutex_);
  size_t running = unfinished_;
  for (const std::deque<Job>& queued : jobs_) running -= queued.size();
  max_threads_ = wanted_threads_ + std::min(running, kMaxWrittenOff);
  start_threads();
}

bool Crew::has_free_thread() const {
  const Lock lock(mutex_);
  return unfinished_ < max_threads_;
}

void Crew::start_threads() {
  try {
    while (threads_.size() < std::min(unfinished_, max_threads_)) {
      threads_.emplace_back([this] { work(); });
    }
  } catch (const std::system_error&) {
    // Out of threads: the job waits for one that exists, or for the next attempt.
  }
}

void Crew::work() {
  // A signal would cut a call to the source short, and SIGXFSZ would end the process.
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const Lock lock(mutex_);
  while (!dismissed_) {
    auto* const queue = std::ranges::find_if(jobs_, [](const auto& jobs) { return !jobs.empty(); });
    if (queue == jobs_.end()) {
      has_work_.wait(mutex_);
      continue;
    }
    Job job = std::move(queue->front());
    queue->pop_front();
    mutex_.unlock();
    job();
    job = nullptr;
    mutex_.lock();
    if (--unfinished_ == 0) idle_.notify_all();
  }
}

}  // namespace bigdir::proxy
