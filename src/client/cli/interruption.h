#pragma once

#include <array>
#include <csignal>

#include "base/interrupt.h"
#include "base/result.h"

namespace bigdir::cli {

// While this exists, Ctrl-C and its kin ask for a clean stop, and only a second one ends the
// process. A closed pipe gives EPIPE.
//
// The long waits of this thread end half a second after the signal. That lets a sound store keep
// what was done, and does not let one that is out of reach hold the user up.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  // EINTR once a stop has been asked for. Any thread may call.
  static Status check();
  // What a shell shows for a program that ended as `outcome` says, if a signal is the cause.
  static std::optional<int> exit_code(const Status& outcome);

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> before_{};
  const InterruptScope waits_;
};

}  // namespace bigdir::cli
