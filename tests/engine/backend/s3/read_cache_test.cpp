#include "engine/backend/s3/read_cache.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "base/units.h"
#include "support/expect.h"

namespace bigdir::s3 {
namespace {

using test::must;

class CachedReads : public testing::Test {
 protected:
  static constexpr uint64_t kSegmentBytes = 8 * kMiB;
  static constexpr uint64_t kSegments = 6;

  CachedReads() {
    std::mt19937_64 random(1);
    for (size_t i = 0; i < pattern_.size(); i += 64) pattern_[i] = static_cast<char>(random());
  }

  void start(uint64_t capacity_bytes, size_t threads = 0) {
    cache_.emplace(
        [this](uint64_t serial, ByteRange range, const Deadline* deadline) -> Result<Object> {
          ++(deadline != nullptr ? needed_ : prefetched_);
          if (serial > segments_) return Error(ENOENT);
          if (range.offset >= kSegmentBytes) return Error(ERANGE);
          const Object object{std::string(contents(serial).substr(range.offset, range.length)),
                              kSegmentBytes};
          fetched_bytes_ += object.bytes.size();
          return object;
        },
        capacity_bytes, kSegmentBytes, threads);
  }

  std::string_view contents(uint64_t serial) const { return {&pattern_[serial], kSegmentBytes}; }

  void read(VolumeOffset start, uint64_t length) {
    std::string bytes(length, '?');
    must(cache_->read(start, bytes, deadline_));
    ASSERT_TRUE(bytes == contents(start.serial).substr(start.offset, length));
  }

  const Deadline deadline_{Environment::system(), std::chrono::hours(1)};
  std::string pattern_ = std::string(kSegmentBytes + kKiB, '\0');
  uint64_t segments_ = kSegments;
  std::atomic<uint64_t> needed_ = 0;
  std::atomic<uint64_t> prefetched_ = 0;
  std::atomic<uint64_t> fetched_bytes_ = 0;
  std::optional<ReadCache> cache_;
};

TEST_F(CachedReads, AReaderThatMovesForwardWaitsOnlyAtFirst) {
  start(256 * kMiB);
  for (uint64_t serial = 1; serial <= kSegments; ++serial) {
    for (uint64_t offset = 0; offset < kSegmentBytes; offset += 4096) read({serial, offset}, 4000);
  }
  EXPECT_EQ(needed_, 1U);
  EXPECT_LT(prefetched_, 4 * kSegments + 20);
  EXPECT_EQ(fetched_bytes_, kSegments * kSegmentBytes);
}

TEST_F(CachedReads, SeveralStreamsInOneSegmentAreToldApart) {
  start(256 * kMiB);
  for (uint64_t offset = 0; offset < 2 * kMiB; offset += 8192) {
    for (const uint64_t base : {5 * kMiB, 0 * kMiB, 3 * kMiB}) read({1, base + offset}, 8192);
  }
  EXPECT_EQ(needed_, 3U);
}

TEST_F(CachedReads, ScatteredReadsFetchLittle) {
  start(256 * kMiB);
  std::mt19937_64 random(2);
  for (int i = 0; i < 100; ++i) read({1 + random() % kSegments, random() % (7 * kMiB)}, 1000);
  EXPECT_LT(fetched_bytes_, 100 * 40 * kKiB);
}

TEST_F(CachedReads, ASmallTreeArrivesWithItsRoot) {
  start(256 * kMiB);
  for (const uint64_t offset : {300'000, 0, 200'000, 100'000}) read({1, offset}, 1000);
  EXPECT_EQ(needed_ + prefetched_, 1U);
}

TEST_F(CachedReads, ALogIsReadBackwardsInFewRequests) {
  start(256 * kMiB);
  for (uint64_t block = 128; block-- > 0;) read({1, block * 65'000}, 65'000);
  EXPECT_LT(needed_, 10U);
}

TEST_F(CachedReads, AGuessThatFailedDoesNotHideASegmentThatCameLater) {
  start(256 * kMiB);
  segments_ = 1;
  for (uint64_t offset = 0; offset < kSegmentBytes; offset += kMiB) read({1, offset}, kMiB);
  std::string byte(1, '?');
  EXPECT_EQ(cache_->read({2, 0}, byte, deadline_).code(), ENOENT);
  segments_ = 2;
  read({2, 0}, 1);
}

TEST_F(CachedReads, ManyReadersGetTheRightBytesWithinTheBudget) {
  start(2 * kMiB, 4);
  std::vector<std::jthread> readers;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    readers.emplace_back([this, seed] {
      std::mt19937_64 random(seed);
      VolumeOffset at{1, 0};
      for (int i = 0; i < 500; ++i) {
        const uint64_t length = 1 + random() % 70'000;
        if (random() % 20 == 0 || at.offset + length > kSegmentBytes) {
          at = {1 + random() % 2, random() % (kSegmentBytes - length)};
        }
        read(at, length);
        at.offset += length;
      }
    });
  }
  readers.clear();
  Stats stats;
  cache_->report(stats);
  EXPECT_LT(stats["bucket.cache_bytes"], 3 * kMiB);
}

}  // namespace
}  // namespace bigdir::s3
