#include "engine/backend/s3/delete_queue.h"

#include <fmt/core.h>

#include "base/log.h"

namespace bigdir::s3 {

void DeleteQueue::add(std::string name) {
  pool_.submit_or_run([this, object = std::move(name)] { remove(object); });
}

void DeleteQueue::resume() {
  std::vector<std::string> names;
  {
    const Lock lock(mutex_);
    names.swap(deferred_);
  }
  for (std::string& name : names) add(std::move(name));
}

void DeleteQueue::remove(const std::string& name) {
  {
    // After one timeout the rest would probably time out too, so defer them.
    const Lock lock(mutex_);
    if (!deferred_.empty()) return deferred_.push_back(name);
  }
  const Status removed = client_.remove(name, client_.short_deadline());
  if (removed.is(Error::kCancelled)) return;
  if (!is_failing_.exchange(!removed.ok()) && !removed.ok()) {
    log_line(
        fmt::format("{}: cannot delete {}: {}", volume_name_, name, removed.error().message()));
  }
  const Lock lock(mutex_);
  if (removed.is(Error::kTimedOut)) deferred_.push_back(name);
}

}  // namespace bigdir::s3
