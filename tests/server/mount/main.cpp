// mount_tests [GTEST_FLAG...] [--under-run]

#include <sys/stat.h>

#include "server/mount/support/mount_test.h"
#include "server/mount/support/under_run.h"

namespace bigdir::test {
namespace {

// Otherwise --under-run could be a mere repetition, unnoticed.
TEST_P(EveryStore, TestsAndTheirScriptsTakeTheBypassOnlyUnderRun) {
  mount_with();
  ASSERT_EQ(::mkdir("mnt/own", 0777), 0);
  sh("mkdir mnt/script");
  EXPECT_EQ(mounted().stats()["op.mkdir.count"], is_under_run() ? 0U : 2U);
}

}  // namespace
}  // namespace bigdir::test

int main(int argc, char** argv) {
  if (argv[argc - 1] == std::string_view("--under-run")) {
    bigdir::test::restart_under_run({argv, argv + argc - 1});
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
