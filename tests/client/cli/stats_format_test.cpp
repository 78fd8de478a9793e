#include "client/cli/stats_format.h"

#include <gtest/gtest.h>

namespace bigdir::cli {
namespace {

TEST(StatsFormat, JsonIsOneFlatObject) {
  EXPECT_EQ(format_stats_json({}), "{}\n");
  EXPECT_EQ(format_stats_json({{"a.b", 1}, {"c.bytes", 2048}}),
            "{\n  \"a.b\": 1,\n  \"c.bytes\": 2048\n}\n");
}

TEST(StatsFormat, TextHasATableOfOperationsAndReadableUnits) {
  const Stats stats = {
      {"op.read.count", 7},  {"op.read.p50_ns", 2500}, {"op.read.max_ns", 3'000'000'000},
      {"cache.bytes", 2048}, {"cache.hits", 2048},     {"commit.last_us", 1500}};
  EXPECT_EQ(format_stats_text(stats),
            "operation            count    median       99%     99.9%       max\n"
            "read                     7    2.5 us         -         -     3.0 s\n"
            "\n"
            "cache.bytes                                        2 KiB\n"
            "cache.hits                                          2048\n"
            "\n"
            "commit.last_us                                    1.5 ms\n");
}

}  // namespace
}  // namespace bigdir::cli
