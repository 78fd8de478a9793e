#pragma once

#include "base/environment.h"

namespace bigdir::s3 {

// Spaces the writes to one key, once the store has shown that it takes only one a second, as R2 and
// Google Cloud Storage do. One thread at a time may call.
class RateLimiter {
 public:
  // How long the next write should wait.
  Duration delay(Duration now) const {
    return paced_writes_left_ > 0 ? written_at_ + kGap - now : Duration::zero();
  }
  void note_success(Duration now) {
    written_at_ = now;
    if (paced_writes_left_ > 0) --paced_writes_left_;
  }
  void note_throttling(Duration now) {
    if (now - written_at_ < kGap) paced_writes_left_ = kPacedWrites;
  }

 private:
  static constexpr Duration kGap = std::chrono::seconds(1);
  // After that many, one is tried early, since the throttling may have had another cause.
  static constexpr int kPacedWrites = 8;

  Duration written_at_ = -kGap;
  int paced_writes_left_ = 0;
};

}  // namespace bigdir::s3
