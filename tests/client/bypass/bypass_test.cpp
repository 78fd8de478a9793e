#include "client/bypass/bypass_test.h"

#include "fs/conformance/operations/executors.h"

namespace bigdir::test {

void expect_same_success(const Ran& plain, const Ran& bypassing) {
  EXPECT_EQ(plain.code, 0) << "on the plain mount:\n" << plain.out << plain.err;
  EXPECT_EQ(bypassing.code, 0) << "under bigdir run:\n" << bypassing.out << bypassing.err;
  EXPECT_EQ(plain.out, bypassing.out);
  EXPECT_EQ(plain.err, bypassing.err);
}

void BypassTest::expect_no_difference(const std::string& command, const std::string& who) {
  const auto run_in = [](const std::string& directory, const std::string& line) {
    std::filesystem::create_directory(directory);
    return Process("cd " + directory + "; exec " + line).wait(std::chrono::seconds(60));
  };
  const Ran plain = run_in("mnt/plain", who + command);
  if (plain.code == kNeedsRoot) SKIP_BECAUSE("it takes root");
  const uint64_t before = bypassed_calls();
  expect_same_success(plain, run_in("mnt/bypass", who + kBypassing + command));
  EXPECT_GT(bypassed_calls(), before);

  SyscallExecutor expected("mnt/plain");
  SyscallExecutor actual("mnt/bypass");
  EXPECT_EQ(first_difference(dump_tree(expected), dump_tree(actual)), "");
}

INSTANTIATE_TEST_SUITE_P(, BypassOnEveryStore, testing::Values("mem:", "data.bigdir"),
                         [](const auto& test) { return store_label(test.param); });

}  // namespace bigdir::test
