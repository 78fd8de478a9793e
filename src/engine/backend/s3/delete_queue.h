#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engine/backend/s3/client.h"

namespace bigdir::s3 {

// Deletes objects in the background. One that stays costs only money, so a failure is logged and
// stops nothing. Any thread may call.
class DeleteQueue {
 public:
  DeleteQueue(Client& client, std::string volume_name, size_t threads)
      : client_(client), volume_name_(std::move(volume_name)), pool_("bigdir-remove", threads) {}

  void add(std::string name);
  // Retries those that were deferred in an outage.
  void resume();
  // Returns once each is deleted or deferred.
  Status wait() { return pool_.drain(); }

 private:
  void remove(const std::string& name);

  Client& client_;
  const std::string volume_name_;
  std::atomic<bool> is_failing_ = false;
  Mutex mutex_;
  std::vector<std::string> deferred_ GUARDED_BY(mutex_);
  ThreadPool pool_;
};

}  // namespace bigdir::s3
