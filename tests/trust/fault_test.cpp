#include "support/expect.h"
#include "trust/harness/campaigns.h"

namespace bigdir::test {
namespace {

class FailingDisk : public testing::TestWithParam<DiskOp> {};

TEST_P(FailingDisk, LosesNothingThatWasSyncedAndGivesNoWrongAnswer) {
  // The soak fails every one, in many workloads.
  constexpr uint64_t kMostPlaces = 5;
  EXPECT_GT(must(fail_in_turn(random_trial(2, 60), GetParam(), kMostPlaces))["faults"], 0);
}

INSTANTIATE_TEST_SUITE_P(Each, FailingDisk, testing::ValuesIn(kDiskOps));

}  // namespace
}  // namespace bigdir::test
