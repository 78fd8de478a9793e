#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace bigdir {

// A moment as files record it. Before 1970, `seconds` is negative and `nanoseconds` still counts
// up.
struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  friend auto operator<=>(const Time&, const Time&) = default;
};

using Duration = std::chrono::nanoseconds;

// Time and chance. Tests replace it to replay a run from a seed. Any thread may call.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Time now() = 0;
  // Time since an arbitrary start; never steps back.
  virtual Duration uptime() = 0;
  virtual void sleep(Duration duration) = 0;
  // Unpredictable enough to key a hash.
  virtual uint64_t random() = 0;

  static Environment& system();
  // The same, but `now` is the time that the kernel would give a file. That lags by up to a tick.
  static Environment& with_file_clock();
};

}  // namespace bigdir
