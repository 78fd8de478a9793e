#include "engine/backend/s3/bucket_test.h"
#include "fs/volume/rig/sample.h"

namespace bigdir::test {
namespace {

using BucketSize = BucketTest;

TEST_F(BucketSize, CountsBytesAndLetsFilesBeOverwrittenAndRemovedWhenFull) {
  const OpenVolume writer =
      must(try_open({.cap_bytes = kMinCapBytes, .tuning = {.threads = false}}));
  EXPECT_EQ(must(writer.fs->usage()).total_bytes, kMinCapBytes);
  const std::string bytes = noise(1, kMiB);
  int stored = 0;
  Status outcome;
  while (stored < 10 && (outcome = store(writer, std::to_string(stored), bytes)).ok()) ++stored;
  EXPECT_EQ(outcome.code(), ENOSPC);
  EXPECT_EQ(stored, 7);

  must(run(writer, {.verb = Verb::kWrite, .path = "0", .bytes = bytes}));
  must(unlink(writer, "1"));
  must(store(writer, "again", bytes));
}

}  // namespace
}  // namespace bigdir::test
