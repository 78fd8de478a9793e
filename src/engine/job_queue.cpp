#include "engine/job_queue.h"

#include "base/blocking.h"
#include "base/interrupt.h"
#include "base/wait.h"

namespace bigdir {

void JobQueue::start(const char* name) {
  worker_.start(name, [this] { return run_next(); });
  const Lock lock(mutex_);
  running_ = true;
}

bool JobQueue::try_stop() {
  {
    const Lock lock(mutex_);
    running_ = false;
    for (const std::shared_ptr<Job>& job : std::exchange(waiting_, {})) {
      job->result = Error(Error::kCancelled);
      job->done.notify_one();
    }
  }
  return worker_.try_stop();
}

Status JobQueue::run(std::function<Status()> work) {
  const BlockingScope blocking;
  const auto job = std::make_shared<Job>();
  job->work = std::move(work);
  bool queued = false;
  {
    const Lock lock(mutex_);
    queued = running_;
    if (queued) waiting_.push_back(job);
  }
  if (!queued) return job->work();
  worker_.wake();
  const InterruptScope outage(
      [this, since = environment_.uptime()] { return backend_.check_wait(since); });
  const Lock lock(mutex_);
  Status waited = wait_until(job->done, mutex_, [&] { return job->result.has_value(); });
  if (job->result) return *job->result;
  std::erase(waiting_, job);
  return waited;
}

NextRun JobQueue::run_next() {
  std::shared_ptr<Job> job;
  {
    const Lock lock(mutex_);
    if (waiting_.empty()) return std::nullopt;
    job = std::move(waiting_.front());
    waiting_.pop_front();
  }
  Status result = job->work();
  {
    const Lock lock(mutex_);
    job->result = std::move(result);
  }
  job->done.notify_one();
  return Duration::zero();
}

}  // namespace bigdir
