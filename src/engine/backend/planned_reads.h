#pragma once

#include <utility>

namespace bigdir {

// While one exists, this thread reads stretches that it has chosen, and will not go on past their
// ends. Each is then fetched in one request, with no read-ahead. Scopes may nest.
class PlannedReads {
 public:
  PlannedReads() : outer_(std::exchange(is_active_, true)) {}
  ~PlannedReads() { is_active_ = outer_; }
  PlannedReads(const PlannedReads&) = delete;
  PlannedReads& operator=(const PlannedReads&) = delete;

  static bool is_active() { return is_active_; }

 private:
  static inline thread_local bool is_active_ = false;
  const bool outer_;
};

}  // namespace bigdir
