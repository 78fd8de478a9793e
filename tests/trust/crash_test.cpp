#include "support/expect.h"
#include "support/sanitizer.h"
#include "trust/harness/campaigns.h"

namespace bigdir::test {
namespace {

TEST(Crash, LeavesAPrefixOfEveryWorkloadOfUpToTwoSteps) {
  for (uint64_t number = 0; number < short_script_count(2); ++number) {
    EXPECT_GT(must(run_trial(short_trial(number)))["crashes"], 0);
  }
}

TEST(Crash, LeavesAPrefixOfWorkloadsOfThreeSteps) {
  // The soak runs them all.
  constexpr uint64_t kStep = kSanitized ? 241 : 47;
  for (uint64_t number = short_script_count(2); number < short_script_count(3); number += kStep) {
    EXPECT_GT(must(run_trial(short_trial(number)))["crashes"], 0);
  }
}

TEST(Crash, LeavesAPrefixOfLongWorkloadsThatReachEveryMechanism) {
  Stats total;
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    add_counts(total, must(run_trial(random_trial(seed, 200))));
  }
  for (const char* name : {"crashes", "interleaved", "checkpoint.count", "space.cleaned_bytes",
                           "dirhash.runs_stored", "dirhash.merges"}) {
    EXPECT_GT(total[name], 0) << name;
  }
}

TEST(Crash, KeepsEverySnapshotWhileItsBlocksMove) {
  Stats total;
  for (uint64_t seed = 5; seed <= 6; ++seed) {
    Trial trial = random_trial(seed, 60);
    using enum Step::Kind;
    for (size_t at = trial.script.size(); at > 40; at -= 40) {
      trial.script.insert(trial.script.begin() + static_cast<ptrdiff_t>(at),
                          {{kSnapshot}, {at % 3 == 0 ? kDropSnapshot : kMend}, {kCompact}});
    }
    add_counts(total, must(run_trial(trial)));
  }
  EXPECT_GT(total["space.repacked_bytes"], 0);
}

TEST(Crash, LeavesAPrefixWhileExtentsFormAndSplit) {
  EXPECT_GT(must(run_trial(random_trial(kSeedOfExtents, 50)))["crashes"], 0);
}

TEST(Crash, LeavesAPrefixAcrossRollbacksAndUnderAQuotaAndEitherStateOfABackup) {
  Stats counts = must(run_trial(random_trial(kSeedOfRollbacks, 40)));
  for (const char* name : {"crashes", "rollbacks", "updates", "over_quota"})
    EXPECT_GT(counts[name], 0) << name;
}

TEST(Crash, TheHarnessCatchesAMissingSync) {
  for (const Sabotage sabotage :
       {Sabotage::kSyncBeforeSuperblock, Sabotage::kSyncAfterSuperblock}) {
    Trial trial = random_trial(1, 250);
    trial.sabotage = sabotage;
    const Result<Stats> result = run_trial(trial);
    ASSERT_FALSE(result.ok());
    EXPECT_NE(result.error().message().find("after a crash"), std::string::npos)
        << result.error().message();
  }
}

}  // namespace
}  // namespace bigdir::test
