#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "base/units.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

// Speed through a mount is a matter of how many requests reach the server, so these count them.
class RoundTrips : public MountTest {
 protected:
  void mount_cold_files(int count, const std::string& options = "defaults") {
    mount("--create data.bigdir");
    for (int i = 0; i < count; ++i) put_file("mnt/file-" + std::to_string(i), "x");
    unmount();
    mount("-o " + options + " data.bigdir");
  }

  uint64_t requests() {
    uint64_t total = 0;
    for (const auto& [name, value] : mounted().stats()) {
      if (name.starts_with("op.") && name.ends_with(".count")) total += value;
    }
    return total;
  }

  // The requests for each run of `command`, which runs for many values of $i.
  std::string cost_of(const std::string& command) {
    constexpr uint64_t kRuns = 200;
    Stats before = mounted().stats();
    sh(fmt::format("for i in {{1..{}}}; do {}; done", kRuns, command));
    std::string cost;
    for (const auto& [name, value] : mounted().stats()) {
      // Older kernels also ask for the directory's attributes after each change.
      if (!name.starts_with("op.") || !name.ends_with(".count") || name == "op.getattr.count")
        continue;
      const uint64_t each = (value - before[name] + kRuns / 2) / kRuns;
      if (each > 0) cost += fmt::format("{} {}, ", name.substr(3, name.rfind('.') - 3), each);
    }
    return cost;
  }
};

TEST_F(RoundTrips, ANewFileTakesThree) {
  mount("mem:");
  if (mounted().stats()["kernel.protocol_minor"] < 39) SKIP_BECAUSE("no direct writes here");
  EXPECT_EQ(cost_of("echo x >mnt/a$i"), "create 1, lookup 1, release 1, write 1, ");
  sh(": <mnt/a1");
  EXPECT_EQ(cost_of("echo x >mnt/b$i"), "create 1, lookup 1, write 1, ");
}

TEST_F(RoundTrips, AFileIsAskedForItsCapabilitiesOnceUntilItsAttributesAreSentAgain) {
  mount("mem:");
  sh("touch mnt/old && : <mnt/old");
  EXPECT_EQ(cost_of("echo x 1<>mnt/$i"), "create 1, getxattr 1, lookup 1, write 1, ");
  EXPECT_EQ(cost_of("echo y 1<>mnt/$i"), "write 1, ");
  EXPECT_EQ(cost_of("echo z >mnt/$i"), "getxattr 1, setattr 1, write 1, ");
}

TEST_F(RoundTrips, WithoutExtendedAttributesNothingIsAskedFor) {
  mount("-o noxattr mem:");
  sh("touch mnt/old && : <mnt/old");
  EXPECT_EQ(cost_of("echo x 1<>mnt/$i"), "create 1, lookup 1, write 1, ");
  EXPECT_EQ(cost_of("echo z >mnt/$i"), "setattr 1, write 1, ");
}

TEST_F(RoundTrips, ACopyWithinAMountMovesNoBytesThroughTheKernel) {
  mount("mem:");
  sh("head -c 3M /dev/urandom >mnt/a && truncate -s 5G mnt/a");
  const uint64_t writes = mounted().stats()["op.write.count"];
  {
    const UniqueFd from = open_file("mnt/a", O_RDONLY);
    const UniqueFd to = open_file("mnt/b", O_WRONLY | O_CREAT);
    while (::copy_file_range(from.get(), nullptr, to.get(), nullptr, 8 * kGiB, 0) > 0) continue;
  }
  Stats stats = mounted().stats();
  EXPECT_EQ(stats["op.write.count"] + stats["op.read.count"], writes);
  EXPECT_EQ(sh("cmp -n 4M mnt/a mnt/b && stat -c '%s %b' mnt/b"), "5368709120 6144\n");
}

TEST_F(RoundTrips, ACopyThatMustBeDurableIsSynced) {
  for (const auto& [options, flags] : {std::pair("defaults", O_DSYNC), {"sync", 0}}) {
    mount(fmt::format("-o {} mem:", options));
    put_file("mnt/a", std::string(100'000, 'x'));
    const uint64_t before = mounted().stats()["op.fsync.count"];
    EXPECT_EQ(
        ::copy_file_range(open_file("mnt/a", O_RDONLY).get(), nullptr,
                          open_file("mnt/b", O_RDWR | O_CREAT | flags).get(), nullptr, kMiB, 0),
        100'000);
    EXPECT_GT(mounted().stats()["op.fsync.count"], before) << options;
    unmount();
  }
}

TEST_F(RoundTrips, ReadingASmallFileAgainCostsNone) {
  mount("mem:");
  sh("for i in {1..500}; do echo x >mnt/$i; done");
  sh("cat mnt/{1..500} && cat mnt/{1..500} && test ! -e mnt/absent");
  const uint64_t before = requests();
  sh("for i in {1..500}; do read -r <mnt/$i; test ! -e mnt/absent; done");
  EXPECT_LT(requests() - before, 10U);
}

TEST_F(RoundTrips, WritebackMergesSmallWrites) {
  mount("-o writeback mem:");
  sh("dd if=/dev/zero of=mnt/a bs=100 count=5000");
  EXPECT_LT(mounted().stats()["op.write.count"], 200U);
}

TEST_F(RoundTrips, AListingOfNamesBuildsFewInodes) {
  mount_cold_files(5000);
  EXPECT_EQ(sh("ls -f mnt | wc -l"), "5002\n");
  EXPECT_LT(mounted().stats()["kernel.inodes"], 500U);
}

TEST_F(RoundTrips, AListingWithStatsNeedsFewLookups) {
  mount_cold_files(5000, "noxattr");
  EXPECT_EQ(sh("ls -lU mnt | wc -l"), "5001\n");
  EXPECT_LT(requests(), 500U);
}

TEST_F(RoundTrips, ALongListingAsksEachFileOnceForItsAcl) {
  mount_cold_files(2000);
  EXPECT_EQ(sh("ls -lU mnt | wc -l"), "2001\n");
  EXPECT_LT(requests(), 2000U + 400);
}

TEST_F(RoundTrips, AWalkThatStatsLaterPaysInOneDirectoryOnly) {
  mount("--create data.bigdir");
  sh("mkdir mnt/{1..10} && touch mnt/{1..10}/{1..400}");
  unmount();
  mount("data.bigdir");
  EXPECT_EQ(sh("find mnt -type f -size 0 | wc -l"), "4000\n");
  EXPECT_LT(mounted().stats()["op.lookup.count"], 500U);
}

TEST_F(RoundTrips, TheKernelsInodesStayUnderTheirCap) {
  mount("-o memory=16M mem:");
  if (mounted().stats()["kernel.protocol_minor"] < 45) SKIP_BECAUSE("this kernel cannot prune");
  const uint64_t cap = mounted().stats()["kernel.max_inodes"];
  ASSERT_EQ(cap, 16384U);
  for (uint64_t i = 0; i < cap + 4000; ++i) put_file("mnt/" + std::to_string(i), "");
  EXPECT_TRUE(eventually([&] { return mounted().stats()["kernel.inodes"] <= cap + cap / 16; }));
  EXPECT_EQ(sh("find mnt -type f -size 0 | wc -l"), std::to_string(cap + 4000) + "\n");
}

TEST_F(RoundTrips, StatsShowsThemToPeopleAndPrograms) {
  mount("mem:");
  sh("mkdir mnt/{a,b,c}");
  EXPECT_THAT(sh("bigdir stats mnt"), testing::ContainsRegex("\nmkdir +3 +[0-9.]+ [mu]s"));
  EXPECT_THAT(sh("bigdir stats mnt/a --json"), testing::HasSubstr("\"op.mkdir.count\": 3,\n"));
}

}  // namespace
}  // namespace bigdir::test
