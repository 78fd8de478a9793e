#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using EngineTransaction = VolumeTest;

TEST_F(EngineTransaction, AnUpgradeTakesEffectOnlyInTheNextAttempt) {
  create();
  int attempts = 0;
  must(engine().view([&](kv::ReadTransaction& tx) -> Status {
    (void)tx.upgrade();
    EXPECT_EQ(tx.is_exclusive(), ++attempts > 1);
    TRY(tx.upgrade());
    return {};
  }));
  EXPECT_EQ(attempts, 2);
}

}  // namespace
}  // namespace bigdir::test
