#include "server/fuse/latency.h"

#include <gtest/gtest.h>

namespace bigdir::fuse {
namespace {

TEST(Histogram, PercentilesAreAtMostAnEighthTooHigh) {
  Histogram histogram;
  for (int us = 1; us <= 1000; ++us) histogram.record(std::chrono::microseconds(us));
  histogram.record(std::chrono::seconds(2));
  Stats stats;
  histogram.report("x", stats);
  EXPECT_EQ(stats["x.count"], 1001U);
  const Stats exact = {{"x.p50_ns", 501'000},
                       {"x.p99_ns", 991'000},
                       {"x.p999_ns", 1'000'000},
                       {"x.max_ns", 2'000'000'000}};
  for (const auto& [name, ns] : exact) {
    EXPECT_GE(stats[name], ns) << name;
    EXPECT_LE(stats[name], ns + ns / 8) << name;
  }
}

TEST(Histogram, ExtremesAreCountedAndNothingIsNotReported) {
  Histogram histogram;
  Stats stats;
  histogram.report("x", stats);
  EXPECT_TRUE(stats.empty());
  histogram.record(Duration::zero());
  histogram.record(Duration::max());
  histogram.report("x", stats);
  EXPECT_EQ(stats["x.count"], 2U);
  EXPECT_EQ(stats["x.p50_ns"], 0U);
}

}  // namespace
}  // namespace bigdir::fuse
