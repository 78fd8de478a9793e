#include <gtest/gtest.h>

#include <random>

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

TEST(ShareReadAround, ASecondPieceBringsTheWholeRegionAndThenTheFirstDoes) {
  using enum ShareReadAround::Extent;
  ShareReadAround guesses;
  EXPECT_EQ(guesses.around(5 * kMiB, 1000), kPiece);
  EXPECT_EQ(guesses.around(5 * kMiB + 100'000, 1000), kNothing);
  EXPECT_EQ(guesses.around(4 * kMiB, 1000), kRegion);
  EXPECT_EQ(guesses.around(6 * kMiB - 1000, 1000), kNothing);

  for (uint64_t offset = 10 * kMiB; offset < 20 * kMiB; offset += kMiB)
    guesses.around(offset, 1000);
  EXPECT_EQ(guesses.around(100 * kMiB, 1000), kRegion);
  for (uint64_t offset = kGiB; offset < kGiB + 10 * kMiB; offset += 2 * kMiB)
    guesses.around(offset, 1000);
  EXPECT_EQ(guesses.around(200 * kMiB, 1000), kPiece);
}

TEST(ShareReadAround, ReadsThatAreSpreadThinlyFetchLittleAndDenseOnesFetchAll) {
  using enum ShareReadAround::Extent;
  const auto fetched_bytes = [](uint64_t file_bytes) {
    ShareReadAround guesses;
    std::mt19937_64 random(1);
    uint64_t bytes = 0;
    for (int i = 0; i < 50'000; ++i) {
      const ShareReadAround::Extent extent = guesses.around(random() % file_bytes, 1000);
      if (extent == kPiece) bytes += ShareReadAround::kPieceBytes;
      if (extent == kRegion) bytes += kHostRegionBytes;
    }
    return bytes;
  };
  EXPECT_LT(fetched_bytes(1000 * kGiB), 200 * kMiB);
  EXPECT_GE(fetched_bytes(256 * kMiB), 256 * kMiB);
}

}  // namespace
}  // namespace bigdir
