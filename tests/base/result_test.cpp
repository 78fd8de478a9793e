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

TEST(Error, KindsThatShareAnErrnoStayApartUnderAMessage) {
  const Error missing = Error(Error::kNoInode).within("a");
  EXPECT_EQ(missing.code(), ESTALE);
  EXPECT_TRUE(missing.is(Error::kNoInode));
  EXPECT_FALSE(missing.is(Error::kStale));
  EXPECT_EQ(Error(Error::kDamage, "b").code(), EIO);
  EXPECT_FALSE(Error(EIO).is(Error::kDamage, Error::kFatal));
}

TEST(Error, TheHostsErrnoGetsItsKind) {
  EXPECT_TRUE(Error(ESTALE).is(Error::kStale));
  EXPECT_TRUE(Error(ETIMEDOUT, "a").gave_up());
  EXPECT_TRUE(Error(EINTR).gave_up());
  EXPECT_FALSE(Error(ECANCELED).gave_up());
}

}  // namespace
}  // namespace bigdir
