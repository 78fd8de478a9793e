#include "client/cli/progress.h"

#include <gtest/gtest.h>

namespace bigdir::cli {
namespace {

TEST(Progress, ShowsRatesAndTheTimeLeftIfItIsKnown) {
  const ops::Tally done{.files = 3000, .bytes = 30 * kMiB};
  const std::chrono::seconds elapsed(30);
  EXPECT_EQ(format_progress(done, elapsed, 0.25),
            "3000 files, 30 MiB; 100 files/s, 1 MiB/s; 25%, 1:30 left");
  EXPECT_EQ(format_progress(done, elapsed, std::nullopt),
            "3000 files, 30 MiB; 100 files/s, 1 MiB/s");
}

}  // namespace
}  // namespace bigdir::cli
