#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace bigdir {

// A file timestamp. As in timespec, `nanoseconds` counts forward even if `seconds` is negative.
struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  friend auto operator<=>(const Time&, const Time&) = default;
};

using Duration = std::chrono::nanoseconds;

// Clocks and randomness. Tests replace them to replay a run from a seed. Any thread may call.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Time now() = 0;
  // Monotonic time.
  virtual Duration uptime() = 0;
  virtual void sleep(Duration duration) = 0;
  // Unpredictable enough to key a hash.
  virtual uint64_t random() = 0;

  static Environment& system();
  // The same, but `now` is the time that the kernel would give a file. That lags by up to a tick.
  static Environment& with_file_clock();
};

}  // namespace bigdir
