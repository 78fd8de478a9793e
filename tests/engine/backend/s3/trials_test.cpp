// The suites that volumes in files pass, on volumes in a bucket.

#include "engine/backend/s3/rig/bucket_disk.h"
#include "fs/conformance/conformance.h"
#include "support/fake_environment.h"
#include "trust/harness/campaigns.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class BucketSubject final : public Subject {
 public:
  BucketSubject() { must(format_sim_volume(*disk_, {}, environment_)); }
  std::unique_ptr<Filesystem> mount() override {
    return must(open_sim_volume(*disk_, {}, environment_)).fs;
  }

 private:
  FakeEnvironment environment_;
  const std::shared_ptr<BucketDisk> disk_ = std::make_shared<BucketDisk>(BucketOptions{});
};

const auto kInBucket = testing::Values(source_of<BucketSubject>());
INSTANTIATE_TEST_SUITE_P(Bucket, AnyFilesystem, kInBucket);
INSTANTIATE_TEST_SUITE_P(Bucket, StoredFilesystem, kInBucket);
INSTANTIATE_TEST_SUITE_P(Bucket, DurableFilesystem, kInBucket);

Trial bucket_trial(uint64_t seed, size_t operations) {
  Trial trial = random_trial(seed, operations);
  trial.volume.cap_bytes = 0;
  trial.host_bytes.reset();
  // An operation that is parked in a read would keep the range that it is fetching from the others.
  trial.interleave = false;
  trial.commit_bound = 3s;
  trial.blank_disk = [seed] {
    BucketOptions options = kWithoutThreads;
    options.memory_bytes = seed % 3 == 0 ? 0 : kMiB;
    options.grace = seed % 2 * 2s;
    return std::make_shared<BucketDisk>(options);
  };
  return trial;
}

TEST(BucketTrials, ACrashAtAnyRequestLeavesAPromisedState) {
  Stats total;
  for (uint64_t seed = 1; seed <= 6; ++seed)
    add_counts(total, must(run_trial(bucket_trial(seed, 200))));
  EXPECT_GT(total["crashes"], 500U);
  EXPECT_GT(total["bucket.deletes"], 20U);
  EXPECT_GT(total["space.cleaned_bytes"], 0U);
}

TEST(BucketTrials, ACrashInARollbackOrABackupLeavesAPromisedState) {
  Stats counts = must(run_trial(bucket_trial(kSeedOfRollbacks, 40)));
  for (const char* name : {"rollbacks", "updates"}) EXPECT_GT(counts[name], 0U) << name;
}

TEST(BucketTrials, ARequestThatFailsLosesNothingThatWasSynced) {
  for (const DiskOp op : {DiskOp::kRead, DiskOp::kWrite, DiskOp::kPunch}) {
    EXPECT_GT(must(fail_in_turn(bucket_trial(6, 100), op, 3))["faults"], 3U);
  }
}

}  // namespace
}  // namespace bigdir::test
