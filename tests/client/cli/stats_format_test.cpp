#include "client/cli/stats_format.h"

#include <gtest/gtest.h>

#include "client/cli/mount_stats.h"
#include "client/cli/prometheus.h"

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

TEST(StatsFormat, RatesAreThoseOfCountersThatRose) {
  const Stats before = {{"cache.hits", 10}, {"cache.misses", 5}, {"cache.bytes", 1}};
  const Stats after = {
      {"cache.hits", 30}, {"cache.misses", 5}, {"cache.bytes", 9}, {"op.read.count", 1}};
  EXPECT_EQ(rates_between(before, after, 2), (Stats{{"cache.hits", 10}, {"op.read.count", 1}}));
}

TEST(StatsFormat, PrometheusGetsBaseUnitsTypesAndEscapedLabels) {
  const std::string text = format_prometheus(
      {{"commit.count", 3}, {"commit.outage_us", 1'500'000}, {"op.read.p99_ns", 250'000'000}},
      {.mountpoint = "/a\"\n"});
  for (const char* lines :
       {"# TYPE bigdir_commit_total counter\n", R"(bigdir_commit_total{mountpoint="/a\"\\012"} 3)",
        "# TYPE bigdir_commit_outage_seconds gauge\n", "\"} 1.5\n",
        R"(,op="read",quantile="0.99"} 0.25)"}) {
    EXPECT_NE(text.find(lines), std::string::npos) << lines << " in " << text;
  }
}

}  // namespace
}  // namespace bigdir::cli
