#pragma once

#include <functional>
#include <semaphore>
#include <thread>

#include "base/blocking.h"

namespace bigdir::test {

// Runs a job in the middle of its caller's work, as another thread might, but repeatably: only one
// of the two runs at a time. A job that is about to wait for something is parked until `finish`.
class Sidecar final : BlockingObserver {
 public:
  // Returns once the job is done or parked.
  explicit Sidecar(std::function<void()> job)
      : thread_([this, job = std::move(job)] {
          BlockingObserver::current = this;
          job();
          if (!parked_) yielded_.release();
        }) {
    yielded_.acquire();
  }

  bool parked() const { return parked_; }
  void finish() {
    resumed_.release();
    thread_.join();
  }

 private:
  void blocking_begins() override {
    if (parked_) return;
    parked_ = true;
    yielded_.release();
    resumed_.acquire();
  }
  void blocking_ends() override {}

  bool parked_ = false;
  std::binary_semaphore yielded_{0};
  std::binary_semaphore resumed_{0};
  std::thread thread_;
};

}  // namespace bigdir::test
