#pragma once

#include <algorithm>

#include "base/environment.h"

namespace bigdir::proxy {

// Whether guesses of one kind pay, and how many more may be made.
class Payoff {
 public:
  // Evidence is roughly in bits: how unlikely it is that random access would have made this use.
  static constexpr uint32_t kConvincing = 8;

  explicit Payoff(size_t max_credit) : max_credit_(max_credit) {}

  // A caller's use, with no evidence if no guess would have foreseen it.
  void record(uint32_t evidence, Duration now) {
    if (now >= forgotten_at_) {
      score_ = 0;
      credit_ = std::min(kFirstCredit, max_credit_);
    }
    forgotten_at_ = now + kMemory;
    score_ = evidence > 0 ? std::min(score_ + evidence, kMaxScore) : score_ / 2;
    if (evidence > 0 && pays()) credit_ = std::min(credit_ + kCreditPerUse, max_credit_);
  }

  bool pays() const { return score_ >= kConvincing; }
  size_t credit() const { return pays() ? credit_ : 0; }
  void spend() { --credit_; }

 private:
  static constexpr uint32_t kMaxScore = 8 * kConvincing;
  static constexpr size_t kFirstCredit = 64;
  // So guessing dies out unless one guess in four is used.
  static constexpr size_t kCreditPerUse = 4;
  static constexpr Duration kMemory = std::chrono::seconds(2);

  const size_t max_credit_;
  size_t credit_ = 0;
  uint32_t score_ = 0;
  Duration forgotten_at_{};
};

}  // namespace bigdir::proxy
