#include <gmock/gmock.h>

#include "mount/support/mount_test.h"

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
};

TEST_F(RoundTrips, ASmallFileCostsThreeToMakeAndNoneToReadAgain) {
  mount("mem:");
  sh("for i in {1..500}; do echo x >mnt/$i; done");
  Stats stats = mounted().stats();
  // Older kernels also ask for the directory's attributes after each change.
  EXPECT_LT(requests() - stats["op.getattr.count"], 3 * 500U + 10);
  sh("cat mnt/{1..500} && cat mnt/{1..500} && test ! -e mnt/absent");
  const uint64_t before = requests();
  sh("for i in {1..500}; do read -r <mnt/$i; test ! -e mnt/absent; done");
  EXPECT_LT(requests() - before, 10U);
}

TEST_F(RoundTrips, WritebackGathersSmallWrites) {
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
  mount_cold_files(5000);
  EXPECT_EQ(sh("ls -lU mnt | wc -l"), "5001\n");
  EXPECT_LT(requests(), 500U);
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
