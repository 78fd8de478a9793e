#pragma once

#include <atomic>

#include "base/environment.h"
#include "base/hash.h"

namespace bigdir::test {

// Time passes a microsecond per reading, and by sleeping. Chance follows from the seed.
class FakeEnvironment final : public Environment {
 public:
  explicit FakeEnvironment(uint64_t seed = 1) : seed_(seed) {}

  Time now() override {
    const int64_t elapsed = uptime().count();
    return {kStartSeconds + elapsed / kSecond, static_cast<uint32_t>(elapsed % kSecond)};
  }
  Duration uptime() override { return Duration(elapsed_ += 1000); }
  void sleep(Duration duration) override { elapsed_ += duration.count(); }
  uint64_t random() override { return keyed_hash("random", (seed_ << 32) + draws_++); }

 private:
  static constexpr int64_t kStartSeconds = 1'700'000'000;
  static constexpr int64_t kSecond = 1'000'000'000;

  const uint64_t seed_;
  std::atomic<int64_t> elapsed_ = 0;
  std::atomic<uint64_t> draws_ = 0;
};

}  // namespace bigdir::test
