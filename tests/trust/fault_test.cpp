#include "support/expect.h"
#include "trust/harness/campaigns.h"

namespace bigdir::test {
namespace {

class FailingDisk : public testing::TestWithParam<DiskOp> {};

TEST_P(FailingDisk, LosesNothingGivesNoWrongAnswerAndGoesOnUnlessASyncFailed) {
  // The soak fails every one, in many workloads.
  constexpr uint64_t kMostPlaces = 5;
  EXPECT_GT(must(fail_in_turn(random_trial(2, 60), GetParam(), kMostPlaces))["faults"], 0);
}

TEST_P(FailingDisk, IsOutlastedByEveryKindOfBackgroundWork) {
  const Stats total = must(fail_in_turn(random_trial(4, 200), GetParam(), 2));
  for (const char* name : {"faults", "checkpoint.count", "space.cleaned_bytes", "dirhash.merges"}) {
    EXPECT_GT(total.at(name), 0) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, FailingDisk, testing::ValuesIn(kDiskOps));

}  // namespace
}  // namespace bigdir::test
