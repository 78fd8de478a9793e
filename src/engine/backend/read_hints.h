#pragma once

#include <utility>

namespace bigdir {

// While one exists, it applies to this thread's reads of any Backend. Scopes may nest.
template <class Tag>
class ReadHint {
 public:
  ReadHint() : outer_(std::exchange(is_active_, true)) {}
  ~ReadHint() { is_active_ = outer_; }
  ReadHint(const ReadHint&) = delete;
  ReadHint& operator=(const ReadHint&) = delete;

  static bool is_active() { return is_active_; }

 private:
  static inline thread_local bool is_active_ = false;
  const bool outer_;
};

// The reader has chosen its stretches, and will not go on past their ends. Each is fetched in one
// request, with no read-ahead.
using PlannedReads = ReadHint<struct PlannedTag>;
// The bytes looked wrong the last time. Every cache drops its copy, and they come from the source.
using FreshReads = ReadHint<struct FreshTag>;

}  // namespace bigdir
