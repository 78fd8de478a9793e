#pragma once

#include <array>
#include <csignal>

#include "base/interrupt.h"
#include "base/result.h"

namespace bigdir::cli {

// While this exists, SIGINT, SIGTERM and SIGHUP request a clean stop, and only a second signal
// kills the process. A closed pipe gives EPIPE.
//
// This thread's long waits are interrupted after a grace period of half a second. A healthy store
// can commit in that time, and an unreachable one does not block the user.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // Error::kInterrupted once a stop has been requested. Any thread may call.
  static Status check();
  // 128 plus the signal's number, as in a shell, if a signal caused `outcome`.
  static std::optional<int> exit_code(const Status& outcome);

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> before_{};
  const InterruptScope waits_;
};

}  // namespace bigdir::cli
