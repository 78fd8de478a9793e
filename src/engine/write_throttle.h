#pragma once

#include <algorithm>
#include <utility>

#include "base/environment.h"

namespace bigdir {

// Delays the writers of a buffer in proportion to what they add, so that they match the rate at
// which it drains and never stall at its limit.
class WriteThrottle {
 public:
  // `cost` is how long what the caller adds will take to drain, and `fill` runs from 0 to 1.
  // Returns how long the caller must pause, which is usually not at all.
  Duration charge(Duration cost, double fill) {
    if (fill <= 0.5) {
      debt_ = {};
      return {};
    }
    // Nothing at one half, the cost itself at three quarters, and steeply more from there.
    const double factor = std::min((fill - 0.5) / std::max(1 - fill, 0.01), kMaxFactor);
    debt_ += std::chrono::duration_cast<Duration>(cost * factor);
    return debt_ < kShortestPause ? Duration{} : std::exchange(debt_, {});
  }

 private:
  static constexpr Duration kShortestPause = std::chrono::microseconds(500);
  static constexpr double kMaxFactor = 16;

  Duration debt_{};
};

}  // namespace bigdir
