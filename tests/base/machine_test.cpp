#include "base/machine.h"

#include <gtest/gtest.h>

#include "support/expect.h"
#include "support/scratch_dir.h"

namespace bigdir {
namespace {

using test::put_file;

std::vector<MountEntry> parse_mount_table(const std::string& text) {
  put_file("mountinfo", text);
  return test::must(read_mount_table("mountinfo"));
}

TEST(Cgroup, Version2TakesTheTightestLimitAboveTheProcess) {
  const test::ScratchDir scratch;
  put_file("v2/a/memory.max", "1000\n");
  put_file("v2/a/cpu.max", "max 100000\n");
  put_file("v2/a/b/memory.max", "max\n");
  put_file("v2/a/b/memory.high", "2000\n");
  put_file("v2/a/b/cpu.max", "250000 100000\n");
  put_file("v2/other/memory.max", "1\n");
  const CgroupLimits limits =
      read_cgroup_limits("0::/a/b\n", parse_mount_table("1 0 0:1 / v2 rw - cgroup2 none rw\n"));
  EXPECT_EQ(limits.memory_bytes, 1000U);
  EXPECT_EQ(limits.cores, 2U);
}

TEST(Cgroup, Version1IsFoundWhereAContainerSeesOnlyItsOwnPart) {
  const test::ScratchDir scratch;
  put_file("memory/memory.limit_in_bytes", "9223372036854771712\n");
  put_file("memory/job/memory.limit_in_bytes", "4096\n");
  put_file("cpu/cpu.cfs_quota_us", "-1\n");
  put_file("cpu/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits =
      read_cgroup_limits("4:memory:/box/job\n2:cpu,cpuacct:/box\n",
                         parse_mount_table("1 0 0:1 /box memory rw - cgroup cgroup rw,memory\n"
                                           "2 0 0:2 /box cpu rw - cgroup cgroup rw,cpu,cpuacct\n"));
  EXPECT_EQ(limits.memory_bytes, 4096U);
  EXPECT_EQ(limits.cores, std::nullopt);
}

TEST(MountTable, EscapesAndOptionsAreRead) {
  const test::ScratchDir scratch;
  const std::vector<MountEntry> table = parse_mount_table(
      "36 35 0:45 / /my\\040files rw shared:1 - fuse.bigdir /a\\134b rw,user_id=7,allow_other\n");
  ASSERT_EQ(table.size(), 1U);
  EXPECT_EQ(table[0].id, 36U);
  EXPECT_EQ(table[0].device, "0:45");
  EXPECT_EQ(table[0].mountpoint, "/my files");
  EXPECT_EQ(table[0].source, "/a\\b");
  EXPECT_EQ(table[0].option("user_id"), "7");
  EXPECT_EQ(table[0].option("allow_other"), "");
  EXPECT_EQ(table[0].option("user"), std::nullopt);
}

TEST(MountTable, OddSourcesAndMountpointsAreKept) {
  const test::ScratchDir scratch;
  const std::vector<MountEntry> table = parse_mount_table(
      "1 0 259:300 / /a\\040(deleted) rw - tmpfs  rw\n"
      "2 1 0:2 / /b\\012 rw - fuse.bigdir LABEL=#x ro\n");
  ASSERT_EQ(table.size(), 2U);
  EXPECT_EQ(table[0].device, "259:300");
  EXPECT_EQ(table[0].mountpoint, "/a (deleted)");
  EXPECT_EQ(table[0].source, "");
  EXPECT_EQ(table[1].mountpoint, "/b\n");
  EXPECT_EQ(table[1].source, "LABEL=#x");
  EXPECT_EQ(table[1].option("rw"), std::nullopt);
}

TEST(MountTable, SplittingOptionsLosesNone) {
  using Words = std::vector<std::string>;
  EXPECT_EQ(split_mount_options(",a,,b=,=c,d=\"1,2\",e=f=g,,"),
            (Words{"a", "b=", "=c", "d=\"1,2\"", "e=f=g"}));
  EXPECT_EQ(split_mount_options("a,,b=\"1,ro"), (Words{"a", "b=\"1,ro"}));
  EXPECT_EQ(split_mount_options(""), Words{});
}

}  // namespace
}  // namespace bigdir
