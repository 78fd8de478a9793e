// Merges under kills, outages and pauses, at steps that are spread over all of their I/O.

#include "fs/volume/clone/family_test.h"

namespace bigdir::test {
namespace {

using cloning::Clerk;

constexpr uint64_t kFaultsPerTest = 10;

// A clone whose merge takes several commits and checkpoints, and the trees before and after it.
struct Prepared {
  Tree before;
  Tree after;
};

Prepared prepare(SimSite& site) {
  edit(site, "/v", [](Member& volume) {
    for (const char* name : {"changed", "removed", "dead"}) volume.write(name, noise(1, 20'000));
  });
  must(make_clone(site, "/v", "/c", ""));
  edit(site, "/c", [](Member& side) {
    side.write("changed", "patch", 5000);
    side.remove("removed");
    side.write("large", noise(2, 70'000));
    for (int i = 0; i < 40; ++i) side.write(std::string(200, 'n') + std::to_string(i), "x");
  });
  edit(site, "/v", [](Member& volume) { volume.remove("dead"); });
  Prepared trees{tree_at(site, "/v"), tree_at(site, "/c")};
  trees.after.erase("/dead");
  return trees;
}

Result<MergeReport> merge_and_delete(SimSite& site) {
  return merge_clone(site, "/c", "/v", {.deletes_clone = true});
}

// Returns whether the merge had been applied.
bool expect_all_or_nothing(SimSite& site, const Prepared& trees) {
  const Tree found = tree_at(site, "/v");
  EXPECT_TRUE(found == trees.before || found == trees.after)
      << first_difference(trees.after, found);
  expect_sound(site, "/v");
  // What is deleted now must not come back with the second run.
  Tree expected = trees.after;
  edit(site, "/v", [&](Member& volume) {
    if (found == trees.after) volume.remove(expected.extract("/large").key().substr(1));
    volume.compact();
  });
  if (site.has("/c")) {
    EXPECT_EQ(must(merge_and_delete(site)).was_applied_before, found == trees.after);
  }
  EXPECT_EQ(first_difference(expected, tree_at(site, "/v")), "");
  EXPECT_TRUE(records_of(site, "/v").usage_table.pins().empty());
  expect_sound(site, "/v");
  return found == trees.after;
}

// Evenly spaced steps of a whole merge. `--gtest_repeat` shifts them.
std::set<uint64_t> choose_steps(SimSite& site, bool counts_reads, uint64_t run) {
  const std::unique_ptr<SimSite> trial = site.crash(0);
  uint64_t steps = 0;
  trial->hook = [&](DiskOp op) {
    steps += counts_reads || op != DiskOp::kRead ? 1 : 0;
    return Status();
  };
  must(merge_and_delete(*trial));
  std::set<uint64_t> chosen;
  for (uint64_t i = 0; i < kFaultsPerTest; ++i)
    chosen.insert((i * steps / kFaultsPerTest + run / 2) % steps);
  return chosen;
}

TEST_P(Family, AKilledMergeIsAllOrNothingAndCanBeRunAgain) {
  static uint64_t runs = 0;
  const Prepared trees = prepare(*site_);
  const std::set<uint64_t> steps = choose_steps(*site_, /*counts_reads=*/false, runs++);
  std::vector<std::unique_ptr<SimSite>> images;
  site_->hook = [&, step = uint64_t{0}](DiskOp op) mutable {
    if (op != DiskOp::kRead && steps.contains(step++)) images.push_back(site_->crash(step));
    return Status();
  };
  must(merge_and_delete(*site_));
  std::set<bool> outcomes;
  for (const auto& image : images) outcomes.insert(expect_all_or_nothing(*image, trees));
  EXPECT_EQ(outcomes.size(), 2);
  EXPECT_TRUE(expect_all_or_nothing(*site_->crash(0), trees));
}

TEST_P(Family, AnOutageLosesNoMergeThatWasConfirmed) {
  static uint64_t runs = 0;
  const Prepared trees = prepare(*site_);
  int failures = 0;
  for (const uint64_t first : choose_steps(*site_, /*counts_reads=*/runs % 4 > 1, runs)) {
    SCOPED_TRACE(first);
    const std::unique_ptr<SimSite> trial = site_->crash(0);
    trial->hook = [&, step = uint64_t{0}](DiskOp op) mutable {
      step += runs % 4 > 1 || op != DiskOp::kRead || step > first ? 1 : 0;
      return step > first && step <= first + 3 ? Error(Error::kTimedOut, "no answer") : Status();
    };
    const bool is_confirmed = merge_and_delete(*trial).ok();
    failures += is_confirmed ? 0 : 1;
    trial->hook = nullptr;
    EXPECT_GE(expect_all_or_nothing(*trial->crash(first), trees), is_confirmed);
  }
  ++runs;
  EXPECT_GT(failures, 0);
}

// With a file on one machine, a paused process keeps its lock.
class Takeover : public Family {};
INSTANTIATE_TEST_SUITE_P(, Takeover, testing::Values(Medium::kBucket));

TEST_P(Takeover, APausedMergeHarmsNoneThatTakesOver) {
  static uint64_t runs = 0;
  Prepared trees = prepare(*site_);
  clone("/rival");
  edit("/rival", [](Member& side) { side.write("rival", noise(3, 40'000)); });
  trees.after["/rival"] = trees.before["/rival"] = tree("/rival").at("/rival");
  for (const uint64_t pause : choose_steps(*site_, /*counts_reads=*/false, 2 * runs++)) {
    SCOPED_TRACE(pause);
    const std::unique_ptr<SimSite> trial = site_->crash(0);
    trial->hook = [&, step = uint64_t{0}](DiskOp op) mutable {
      if (op == DiskOp::kRead || step++ != pause) return Status();
      trial->pass_an_hour();
      std::thread([&] {
        EXPECT_TRUE(merge_clone(*trial, "/rival", "/v", {}).ok());
        test::edit(*trial, "/v", &Member::compact);
      }).join();
      return Status();
    };
    const bool is_confirmed = merge_and_delete(*trial).ok();
    EXPECT_GE(expect_all_or_nothing(*trial->crash(0), trees), is_confirmed);
  }
}

// The writer is on another machine, and looks at its inbox while the merge waits.
TEST_P(Family, AMountedWriterMergesAllOrNothingBesideItsOwnChanges) {
  static uint64_t runs = 0;
  Prepared trees = prepare(*site_);
  Member mounted = must(open_member(*site_, "/v"));
  mounted.write("own", "synced");
  must(mounted.fs->sync(kRootIno));
  trees.after["/own"] = trees.before["/own"] = describe_tree(*mounted.fs).at("/own");
  Clerk clerk(*site_, "/v", {*mounted.fs, *mounted.volume, tiny_options(), site_->environment()},
              Clerk::Stay::kResident);
  site_->while_waiting = [&] { must(clerk.answer_bell()); };
  std::vector<std::unique_ptr<SimSite>> images;
  site_->hook = [&, step = runs++](DiskOp op) mutable {
    if (op != DiskOp::kRead && ++step % 11 == 0) images.push_back(site_->crash(step));
    return Status();
  };
  EXPECT_TRUE(must(merge_and_delete(*site_)).is_applied);
  site_->hook = nullptr;
  EXPECT_EQ(first_difference(trees.after, describe_tree(*mounted.fs)), "");
  EXPECT_TRUE(expect_all_or_nothing(*site_->crash(0), trees));

  mounted.write("unsynced", "x");
  clone("/late");
  EXPECT_TRUE(tree("/late").contains("/unsynced"));
  EXPECT_EQ(site_->count_messages(), 0);
  must(mounted.fs->close());
  for (const auto& image : images) expect_all_or_nothing(*image, trees);
}

TEST_P(Family, ACloneThatTheWriterCannotReachIsRefusedAndKept) {
  const Prepared trees = prepare(*site_);
  Member mounted = must(open_member(*site_, "/v"));
  Clerk clerk(*site_, "/v", {*mounted.fs, *mounted.volume, tiny_options(), site_->environment()},
              Clerk::Stay::kResident);
  site_->while_waiting = [&] {
    site_->out_of_reach = "/c";
    must(clerk.answer_bell());
    site_->out_of_reach.clear();
  };
  EXPECT_THAT(merge_and_delete(*site_).error().message(), testing::HasSubstr("cannot read"));
  must(mounted.fs->close());
  EXPECT_FALSE(expect_all_or_nothing(*site_->crash(0), trees));
}

TEST_P(Family, AKilledCloneLeavesNoneOrAWholeOne) {
  edit("/v", [](Member& volume) { volume.write("file", noise(1, 20'000)); });
  const Tree base = tree("/v");
  std::vector<std::unique_ptr<SimSite>> images;
  site_->hook = [&, step = uint64_t{0}](DiskOp op) mutable {
    if (op != DiskOp::kRead && ++step % 3 == 0) images.push_back(site_->crash(step));
    return Status();
  };
  clone("/c");
  int whole = 0;
  for (const auto& image : images) {
    test::edit(*image, "/v", [](Member& volume) {
      volume.remove("file");
      volume.compact();
    });
    expect_sound(*image, "/v");
    if (const Result<Member> found = open_member(*image, "/c", /*read_only=*/true); found.ok()) {
      EXPECT_EQ(first_difference(base, describe_tree(*found->fs)), "");
      ++whole;
    }
  }
  EXPECT_GT(whole, 0);
}

}  // namespace
}  // namespace bigdir::test
