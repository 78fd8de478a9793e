#include <gtest/gtest.h>

#include <random>

#include "fuzz/targets.h"
#include "support/log_capture.h"

namespace bigdir::test {
namespace {

// A finding aborts. This keeps the targets in working order; `./dev fuzz` is what explores.
TEST(Fuzzing, EveryTargetSurvivesItsSeedsAndSomeChangesToThem) {
  const LogCapture log;
  std::mt19937_64 random(1);
  for (const fuzz::Target* target : fuzz::kTargets) {
    const fuzz::Seeds seeds = target->seeds();
    ASSERT_FALSE(seeds.empty()) << target->name;
    for (const std::string& seed : seeds) {
      target->run(seed);
      for (int i = 0; i < 30; ++i) {
        std::string input = seed;
        input[random() % input.size()] = static_cast<char>(random());
        target->run(input);
      }
    }
  }
}

}  // namespace
}  // namespace bigdir::test
