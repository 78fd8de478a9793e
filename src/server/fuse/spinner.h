#pragma once

#include <cstdint>
#include <functional>

#include "base/environment.h"

namespace bigdir::fuse {

// Decides how long a thread that has just replied should poll for the next request before it
// sleeps. Polling saves a wake-up, which is most of a round trip, but only pays while requests
// arrive back to back and the core would otherwise be idle. One thread uses it.
class Spinner {
 public:
  static constexpr Duration kSpin = std::chrono::microseconds(200);

  // `oversubscribed` says whether more tasks want to run right now than there are cores.
  explicit Spinner(std::function<bool()> oversubscribed)
      : oversubscribed_(std::move(oversubscribed)) {}

  // kSpin or zero. After kSpin, call one of the next two.
  Duration allowance(Duration now);
  void found_request() { misses_ = 0; }
  void found_nothing();

 private:
  std::function<bool()> oversubscribed_;
  Duration next_sample_{};
  unsigned samples_ = 0;  // The latest is the lowest bit.
  unsigned misses_ = 0;   // In a row.
  unsigned polls_to_skip_ = 0;
};

// Whether fewer tasks want to run right now than there are cores.
bool has_idle_core();
// The probe that a Spinner should use on this machine.
std::function<bool()> oversubscription_probe();

}  // namespace bigdir::fuse
