#include "base/size.h"

#include <gtest/gtest.h>

#include "base/units.h"
#include "support/expect.h"

namespace bigdir {
namespace {

TEST(Size, IsReadAsPeopleTypeIt) {
  const std::pair<const char*, uint64_t> cases[] = {{"0", 0},
                                                    {"4096", 4096},
                                                    {"12B", 12},
                                                    {"2.5k", 2560},
                                                    {"512M", 512 * kMiB},
                                                    {"1g", kGiB},
                                                    {"2GiB", 2 * kGiB},
                                                    {"2Gi", 2 * kGiB},
                                                    {"1.5G", 1536 * kMiB},
                                                    {".5 mb", 512 * kKiB},
                                                    {"0.1K", 102},
                                                    {"3T", 3072 * kGiB},
                                                    {"7.99999999999999999999E", INT64_MAX}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(test::must(parse_size(text)), bytes) << text;
}

TEST(Size, NonsenseIsRefused) {
  for (const char* text :
       {"", "G", ".", "-1", "1.5", "1,5G", "1.2.3M", "1X", "1GG", "1e3", "0x10"}) {
    EXPECT_EQ(parse_size(text).code(), EINVAL) << text;
  }
}

TEST(Size, OverflowIsRefused) {
  for (const char* text : {"8E", "9223372036854775808", "99999999999999999999", "17179869184G"}) {
    EXPECT_EQ(parse_size(text).code(), ERANGE) << text;
  }
}

TEST(Size, IsPrintedInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  EXPECT_EQ(format_size(kMiB - 1), "1 MiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

}  // namespace
}  // namespace bigdir
