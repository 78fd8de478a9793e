#include "engine/backend/s3/removals.h"

#include <fmt/core.h>

#include "base/log.h"

namespace bigdir::s3 {

void Removals::add(std::string name) {
  pool_.submit_or_run([this, object = std::move(name)] { remove(object); });
}

void Removals::resume() {
  std::vector<std::string> names;
  {
    const Lock lock(mutex_);
    names.swap(put_off_);
  }
  for (std::string& name : names) add(std::move(name));
}

void Removals::remove(const std::string& name) {
  {
    // One time-out is likely to be that of all that follow.
    const Lock lock(mutex_);
    if (!put_off_.empty()) return put_off_.push_back(name);
  }
  const Status removed = client_.remove(name, client_.short_deadline());
  if (removed.is(Error::kCancelled)) return;
  if (!is_failing_.exchange(!removed.ok()) && !removed.ok()) {
    log_line(
        fmt::format("{}: cannot delete {}: {}", volume_name_, name, removed.error().message()));
  }
  const Lock lock(mutex_);
  if (removed.is(Error::kTimedOut)) put_off_.push_back(name);
}

}  // namespace bigdir::s3
