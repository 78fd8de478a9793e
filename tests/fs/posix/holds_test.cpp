#include "fs/posix/holds.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace bigdir::posix {
namespace {

TEST(Holds, CountsMatchAModel) {
  Holds holds;
  std::map<Ino, uint64_t> model;
  std::mt19937_64 random(1);
  for (int step = 0; step < 5000; ++step) {
    const Ino ino{random() % 20};
    const uint64_t count = 1 + random() % 400;
    if (random() % 2 == 0) {
      for (uint64_t i = 0; i < count; ++i) holds.add(ino);
      model[ino] += count;
    } else {
      holds.release(ino, count);
      model[ino] -= std::min(count, model[ino]);
      if (model[ino] == 0) model.erase(ino);
    }
    ASSERT_EQ(holds.contains(ino), model.contains(ino));
    ASSERT_EQ(holds.inodes(), model.size());
  }
}

TEST(Holds, NeighboursTakeUnderThreeBytesEachAndNoneOnceReleased) {
  constexpr uint64_t kInodes = 100'000;
  Holds holds;
  for (uint64_t i = 0; i < kInodes; ++i) holds.add(Ino{i});
  EXPECT_GT(holds.bytes(), kInodes);
  EXPECT_LT(holds.bytes(), 3 * kInodes);
  for (uint64_t i = 0; i < kInodes; ++i) holds.release(Ino{i}, 1);
  EXPECT_EQ(holds.bytes(), 0);
}

}  // namespace
}  // namespace bigdir::posix
