#include "base/result.h"

#include <gtest/gtest.h>

namespace bigdir {
namespace {

Result<int> doubled(const Result<int>& input) { return 2 * TRY(input); }

TEST(Result, TryYieldsTheValue) { EXPECT_EQ(*doubled(doubled(3)), 12); }

TEST(Result, TryPassesTheErrorUpWithItsMessage) {
  const Result<int> result = doubled(Error(ENOENT).within("data.bigdir"));
  EXPECT_EQ(result.code(), ENOENT);
  EXPECT_EQ(result.error().message(), "data.bigdir: No such file or directory");
}

}  // namespace
}  // namespace bigdir
