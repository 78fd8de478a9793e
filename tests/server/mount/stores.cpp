#include "server/mount/support/mount_test.h"

namespace bigdir::test {

INSTANTIATE_TEST_SUITE_P(, EveryStore, testing::Values("mem:", "data.bigdir"),
                         [](const auto& test) {
                           return test.param == "mem:" ? "Memory" : "Volume";
                         });

}  // namespace bigdir::test
