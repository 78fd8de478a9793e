#include "server/fuse/listing_advisor.h"

#include <gtest/gtest.h>

namespace bigdir::fuse {
namespace {

constexpr Ino kListedDir{2};
constexpr uint64_t kListedEntries = 1'000'000;

// Lists in pages of 200 and stats one entry in `stride`. Returns how many came with attributes.
uint64_t attributes_given(ListingAdvisor& advisor, pid_t thread, uint64_t stride,
                          FileType type = FileType::kRegular) {
  constexpr uint64_t kPage = 200;
  uint64_t given = 0;
  for (uint64_t start = 0; start < kListedEntries; start += kPage) {
    if (advisor.has_credit(thread)) {
      advisor.gave_attributes(thread, kPage);
      given += kPage;
      continue;
    }
    advisor.gave_names(thread, kListedDir, kPage);
    for (uint64_t i = start + 1; i <= start + kPage; ++i) {
      if (i % stride == 0) advisor.looked_up(kListedDir, type);
    }
  }
  return given;
}

TEST(ListingAdvisor, AThreadThatStatsEverythingNearlyAlwaysGetsAttributes) {
  ListingAdvisor advisor;
  EXPECT_GT(attributes_given(advisor, 1, 1), kListedEntries - 2000);
}

TEST(ListingAdvisor, AThreadThatStatsLittleMostlyGetsNames) {
  ListingAdvisor advisor;
  EXPECT_EQ(attributes_given(advisor, 1, UINT64_MAX), 200U);
  EXPECT_LT(attributes_given(advisor, 2, 5000), kListedEntries / 20);
  EXPECT_LT(attributes_given(advisor, 3, 2000, FileType::kDirectory), kListedEntries / 100);
}

TEST(ListingAdvisor, OneThreadsHabitsDoNotSlowAnother) {
  ListingAdvisor advisor;
  attributes_given(advisor, 1, 1);
  EXPECT_EQ(attributes_given(advisor, 2, UINT64_MAX), 200U);
}

TEST(ListingAdvisor, AThreadThatStopsUsingAttributesStopsGettingThem) {
  ListingAdvisor advisor;
  attributes_given(advisor, 1, 1);
  attributes_given(advisor, 1, UINT64_MAX);
  EXPECT_EQ(attributes_given(advisor, 1, UINT64_MAX), 0U);
}

}  // namespace
}  // namespace bigdir::fuse
