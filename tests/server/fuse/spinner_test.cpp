#include "server/fuse/spinner.h"

#include <gtest/gtest.h>

namespace bigdir::fuse {
namespace {

class Polling : public testing::Test {
 protected:
  // How many of the next 1,000 waits, a millisecond apart, begin with polling.
  int spins(bool requests_follow) {
    int count = 0;
    for (int i = 0; i < 1000; ++i) {
      if (spinner_.allowance(now_ += std::chrono::milliseconds(1)) == Duration()) continue;
      ++count;
      requests_follow ? spinner_.found_request() : spinner_.found_nothing();
    }
    return count;
  }

  bool oversubscribed_ = false;
  Duration now_{};
  Spinner spinner_{[this] { return oversubscribed_; }};
};

TEST_F(Polling, GoesOnWhileItFindsRequests) { EXPECT_EQ(spins(true), 1000); }

TEST_F(Polling, BecomesRareWhileItFindsNothingAndComesBack) {
  EXPECT_LT(spins(false), 20);
  EXPECT_GT(spins(true), 850);
}

TEST_F(Polling, StopsWhileCoresAreScarceAndComesBack) {
  oversubscribed_ = true;
  EXPECT_LT(spins(true), 30);
  oversubscribed_ = false;
  EXPECT_GT(spins(true), 990);
}

}  // namespace
}  // namespace bigdir::fuse
