#include <gtest/gtest.h>

#include "engine/backend/file/host_cache.h"

namespace bigdir {
namespace {

// Reads the first `share` bytes of each of 100 regions. Returns those that were to be dropped.
std::vector<uint64_t> dropped_after_reading(uint64_t share) {
  constexpr uint64_t kReadBytes = 128 * kKiB;
  DropBehind behind;
  std::vector<uint64_t> dropped;
  for (uint64_t at = 0; at < 100 * kHostRegionBytes; at += kReadBytes) {
    if (at % kHostRegionBytes >= share) continue;
    if (const auto start = behind.passed(at, kReadBytes)) dropped.push_back(*start);
  }
  return dropped;
}

TEST(HostCache, AStreamDropsAllButItsLastFewRegions) {
  const std::vector<uint64_t> dropped = dropped_after_reading(kHostRegionBytes);
  ASSERT_EQ(dropped.size(), 84);
  for (size_t i = 0; i < dropped.size(); ++i) EXPECT_EQ(dropped[i], i * kHostRegionBytes);
}

TEST(HostCache, ARegionThatIsOnlyHalfReadStays) {
  EXPECT_TRUE(dropped_after_reading(kHostRegionBytes / 2).empty());
}

TEST(HostCache, ARegionIsFetchedAtItsSixthMissAndLaterTheNextTime) {
  ReadAround around;
  const auto misses_until_fetch = [&] {
    int misses = 1;
    while (!around.missed(kHostRegionBytes + misses)) ++misses;
    return misses;
  };
  EXPECT_EQ(misses_until_fetch(), 6);
  EXPECT_EQ(misses_until_fetch(), 6);
  EXPECT_EQ(misses_until_fetch(), 12);
}

}  // namespace
}  // namespace bigdir
