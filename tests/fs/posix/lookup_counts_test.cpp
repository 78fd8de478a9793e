#include "fs/lookup_counts.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace bigdir {
namespace {

TEST(LookupCounts, CountsMatchAModel) {
  LookupCounts counts;
  std::map<Ino, uint64_t> model;
  std::mt19937_64 random(1);
  for (int step = 0; step < 5000; ++step) {
    const Ino ino{random() % 20};
    const uint64_t count = 1 + random() % 400;
    if (random() % 2 == 0) {
      for (uint64_t i = 0; i < count; ++i) counts.add(ino);
      model[ino] += count;
    } else {
      counts.release(ino, count);
      model[ino] -= std::min(count, model[ino]);
      if (model[ino] == 0) model.erase(ino);
    }
    ASSERT_EQ(counts.contains(ino), model.contains(ino));
    ASSERT_EQ(counts.inodes(), model.size());
  }
}

TEST(LookupCounts, NeighboursTakeUnderThreeBytesEachAndNoneOnceReleased) {
  constexpr uint64_t kInodes = 100'000;
  LookupCounts counts;
  for (uint64_t i = 0; i < kInodes; ++i) counts.add(Ino{i});
  EXPECT_GT(counts.bytes(), kInodes);
  EXPECT_LT(counts.bytes(), 3 * kInodes);
  for (uint64_t i = 0; i < kInodes; ++i) counts.release(Ino{i}, 1);
  EXPECT_EQ(counts.bytes(), 0);
}

}  // namespace
}  // namespace bigdir
