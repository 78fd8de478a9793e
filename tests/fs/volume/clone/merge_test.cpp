#include <random>

#include "fs/volume/clone/family_test.h"

namespace bigdir::test {
namespace {

using testing::ElementsAre;

// The plain three-way merge, of trees that are wholly in memory.
class ThreeWay {
 public:
  ThreeWay(Tree base, Tree clone, Tree volume, Prefer prefer)
      : base_(std::move(base)),
        clone_(std::move(clone)),
        volume_(std::move(volume)),
        prefer_(prefer) {
    merge("");
  }

  Tree merged;
  std::set<std::string> conflicts;

 private:
  static Tree at_and_below(const Tree& tree, const std::string& path) {
    Tree part;
    for (const auto& entry : tree) {
      if ((entry.first + "/").starts_with(path + "/")) part.insert(entry);
    }
    return part;
  }

  // To remove things from a directory does not count against one who removes all of it.
  static bool is_unchanged(const Tree& side, const Tree& base) {
    return side.empty() == base.empty() && std::ranges::includes(base, side);
  }

  Tree choose(const std::string& path, const Tree& base, const Tree& clone, const Tree& volume) {
    if (is_unchanged(clone, base) || clone == volume) return volume;
    if (is_unchanged(volume, base)) return clone;
    conflicts.insert(path.empty() ? "/" : path);
    return prefer_ == Prefer::kClone ? clone : volume;
  }

  void merge(const std::string& path) {
    const auto only = [&](const Tree& tree) {
      return tree.contains(path) && tree.at(path)[0] == 'd' ? Tree{*tree.find(path)} : Tree();
    };
    if (only(clone_).empty() || only(volume_).empty()) {
      merged.merge(choose(path, at_and_below(base_, path), at_and_below(clone_, path),
                          at_and_below(volume_, path)));
      return;
    }
    merged.merge(choose(path, only(base_), only(clone_), only(volume_)));
    std::set<std::string> children;
    for (const Tree* tree : {&clone_, &volume_}) {
      for (const auto& [below, line] : at_and_below(*tree, path)) {
        if (below != path && below.rfind('/') == path.size()) children.insert(below);
      }
    }
    for (const std::string& child : children) merge(child);
  }

  const Tree base_;
  const Tree clone_;
  const Tree volume_;
  const Prefer prefer_;
};

// Among so few names that the sides often meet.
void change_at_random(Member& member, std::mt19937& random, int changes) {
  const auto any_path = [&] {
    std::string path(1, "abc"[random() % 3]);
    for (auto depth = random() % 3; depth > 0; --depth)
      path.append("/").append(1, "abc"[random() % 3]);
    return path;
  };
  for (int done = 0; done < changes;) {
    const std::string path = any_path();
    const auto number = static_cast<uint32_t>(random() % 9000);
    const Operation choices[] = {
        {.verb = Verb::kMake, .path = path, .mode = S_IFDIR | 0755},
        {.verb = Verb::kMake, .path = path, .mode = S_IFDIR | 0755},
        {.verb = Verb::kMake, .path = path, .mode = S_IFREG | 0644},
        {.verb = Verb::kMake, .path = path, .mode = S_IFREG | 0644},
        {.verb = Verb::kMake, .path = path, .bytes = std::to_string(number), .mode = S_IFLNK},
        {.verb = Verb::kWrite, .path = path, .bytes = noise(number, number), .offset = number},
        {.verb = Verb::kWrite, .path = path, .bytes = noise(number, 2 * number)},
        {.verb = Verb::kWrite, .path = path, .bytes = "x"},
        {.verb = Verb::kTruncate, .path = path, .length = number},
        {.verb = Verb::kSetTimes, .path = path, .mtime = {5}},
        {.verb = Verb::kChmod, .path = path, .mode = 0700 + number % 2},
        {.verb = Verb::kSetXattr, .path = path, .other = "user.a", .bytes = number % 2 ? "1" : "2"},
        {.verb = Verb::kLink, .path = path, .other = any_path()},
        {.verb = Verb::kLink, .path = path, .other = any_path()},
        {.verb = Verb::kRename, .path = path, .other = any_path()},
        {.verb = Verb::kRename, .path = path, .other = any_path()},
        {.verb = Verb::kRename,
         .path = path,
         .other = any_path(),
         .rename_mode = RenameMode::kExchange},
        {.verb = Verb::kUnlink, .path = path},
        {.verb = Verb::kRmdir, .path = path}};
    if (number % 64 == 0) {
      (void)member.fs->remove(Caller::checked(), kRootIno, path.substr(0, 1),
                              {.reach = Reach::kTree});
    }
    done += member.run(choices[random() % std::size(choices)]).ok() ? 1 : 0;
  }
}

TEST_P(Family, AMergeAgreesWithAPlainThreeWayMerge) {
  // Each seed is a volume's life of several merges. `--gtest_repeat` goes on to further ones.
  static int runs = 0;
  const int first_seed = 2 * runs++;
  int merges_with_conflicts = 0;
  for (int seed = first_seed; seed < first_seed + 2; ++seed) {
    start_over(seed);
    std::mt19937 random(seed);
    edit("/v", [&](Member& volume) {
      for (const char* path : {"a", "b", "a/a", "b/b"}) volume.mkdir(path);
      change_at_random(volume, random, 40);
    });
    for (int round = 0; round < 10; ++round) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", round " << round);
      const Tree base = tree("/v");
      clone("/c");
      edit("/c", [&](Member& side) { change_at_random(side, random, 4 + round); });
      edit("/v", [&](Member& side) { change_at_random(side, random, round); });
      const Tree before = tree("/v");
      const Prefer prefer = random() % 2 == 0 ? Prefer::kClone : Prefer::kVolume;
      const ThreeWay expected(base, tree("/c"), before, prefer);

      const MergeReport report = merge("/c");
      ASSERT_EQ(std::set(report.conflicts.begin(), report.conflicts.end()), expected.conflicts);
      ASSERT_EQ(report.is_applied, expected.conflicts.empty());
      if (!report.is_applied) {
        ++merges_with_conflicts;
        ASSERT_EQ(first_difference(before, tree("/v")), "");
        ASSERT_TRUE(merge("/c", prefer).is_applied);
      }
      must(site_->remove("/c"));
      if (round % 3 == 0) edit("/v", &Member::compact);
      ASSERT_EQ(first_difference(expected.merged, tree("/v")), "");
      expect_sound(*site_, "/v");
    }
  }
  EXPECT_GT(merges_with_conflicts, 0);
}

TEST_P(Family, RenamedAndChangedFilesKeepTheirNumbersAndTheirPages) {
  std::vector<Ino> numbers;
  edit("/v", [&](Member& volume) {
    volume.mkdir("dir");
    volume.write("dir/large", noise(1, 1'500'000));
    volume.write("x", "x");
    volume.write("y", "y");
    numbers = {volume.ino("dir/large"), volume.ino("x"), volume.ino("y")};
  });
  clone("/c");
  edit("/c", [](Member& side) {
    must(side.run({.verb = Verb::kRename, .path = "dir", .other = "moved"}));
    side.write("moved/large", "patch", 1'200'000);
    must(side.run(
        {.verb = Verb::kRename, .path = "x", .other = "y", .rename_mode = RenameMode::kExchange}));
    side.write("new", "linked");
    must(side.run({.verb = Verb::kLink, .path = "new", .other = "moved/link"}));
  });
  const Tree expected = tree("/c");
  const uint64_t serial = records_of(*site_, "/v").superblock.next_serial;
  merge("/c");
  EXPECT_LT(records_of(*site_, "/v").superblock.next_serial - serial, 15);  // The file has 46.
  EXPECT_EQ(first_difference(expected, tree("/v")), "");
  edit("/v", [&](Member& volume) {
    EXPECT_EQ(numbers, (std::vector{volume.ino("moved/large"), volume.ino("y"), volume.ino("x")}));
    EXPECT_EQ(volume.ino("new"), volume.ino("moved/link"));
  });
  expect_sound(*site_, "/v");
}

TEST_P(Family, TheCleanerAndTheRepackerEmptyAdoptedSegments) {
  const auto count_adopted = [&] {
    const Recovered records = records_of(*site_, "/v");
    return std::ranges::count_if(records.usage_table.segments(), [&](const auto& entry) {
      return records.usage_table.is_adopted({entry.first, entry.second.serial});
    });
  };
  for (const bool has_snapshot : {false, true}) {
    start_over(1);
    clone("/c");
    edit("/c", [](Member& side) {
      for (int i = 0; i < 60; ++i) side.write(std::to_string(i), noise(i, 4000));
    });
    edit("/v", [](Member& volume) { volume.write("takes-a-number", "x"); });
    merge("/c");
    EXPECT_GE(count_adopted(), 5);
    edit("/v", [&](Member& volume) {
      for (int i = 0; i < 60; ++i) {
        if (i % 4 != 0) volume.remove(std::to_string(i));
      }
      if (has_snapshot) must(volume.volume->snapshots().create("held"));
      volume.compact();
      EXPECT_EQ(volume.read("56"), noise(56, 4000));
    });
    EXPECT_EQ(count_adopted(), 0);
    expect_sound(*site_, "/v");
  }
}

TEST_P(Family, AWriteIsSeenThoughItsMtimeWasSetBack) {
  const auto rewrite = [](const char* bytes) {
    return [bytes](Member& side) {
      side.write("file", bytes);
      must(side.run({.verb = Verb::kSetTimes, .path = "file", .mtime = {5}}));
    };
  };
  edit("/v", rewrite("old"));
  for (const char* location : {"/one", "/same", "/two"}) clone(location);
  edit("/one", rewrite("one"));
  edit("/same", rewrite("one"));
  edit("/two", rewrite("two"));
  EXPECT_EQ(merge("/one").changes, 1);
  EXPECT_TRUE(merge("/same").is_applied);
  EXPECT_THAT(merge("/two").conflicts, ElementsAre("/file"));
  EXPECT_EQ(refusal_of("/two"), "it opens");
}

TEST_P(Family, ACloneWithASnapshotIsKeptAndMergedOnlyOnce) {
  clone("/c");
  edit("/c", [](Member& side) {
    side.write("file", "x");
    must(side.volume->snapshots().create("mine"));
  });
  EXPECT_TRUE(must(merge_clone(*site_, "/c", "/v", {.deletes_clone = true})).is_kept);
  edit("/v", [](Member& volume) { volume.remove("file"); });
  EXPECT_TRUE(merge("/c").was_applied_before);
  EXPECT_EQ(tree("/v").size(), 1);
  EXPECT_EQ(tree("/c").size(), 2);
}

TEST_P(Family, AMergeThatWasRolledBackCanBeMadeAgain) {
  clone("/c");
  edit("/c", [](Member& side) {
    side.write("file", "x");
    must(side.volume->snapshots().create("keeps-it"));
  });
  edit("/v", [](Member& volume) { must(volume.volume->snapshots().create("before")); });
  merge("/c");
  must(roll_back_volume(must(site_->open("/v", OpenMode::kWrite, nullptr)), tiny_options(),
                        "before", site_->environment()));
  EXPECT_EQ(merge("/c").changes, 1);
  EXPECT_TRUE(tree("/v").contains("/file"));
}

TEST_P(Family, MergesPassUpAChainOfClones) {
  edit("/v", [](Member& volume) { volume.write("old", noise(1, 40'000)); });
  clone("/c");
  clone("/cc", "/c");
  edit("/cc", [](Member& side) {
    side.write("old", "patch");
    side.write("new", noise(2, 100'000));
  });
  edit("/c", [](Member& side) { side.write("middle", "x"); });
  edit("/v", [](Member& volume) { volume.write("top", "x"); });
  Tree expected = tree("/cc");
  expected.merge(tree("/c"));
  expected.merge(tree("/v"));
  must(merge_clone(*site_, "/cc", "/c", {.deletes_clone = true}));
  expect_sound(*site_, "/c");
  merge("/c");
  edit("/v", &Member::compact);
  EXPECT_EQ(first_difference(expected, tree("/v")), "");
  expect_sound(*site_, "/v");
}

TEST_P(Family, AMergeCountsTowardsAQuotaButIsNotRefusedByIt) {
  edit("/v", [](Member& volume) {
    volume.mkdir("out");
    must(volume.fs->set_quota(Caller::checked(), volume.ino("out"), {.inodes = 3}));
  });
  for (const std::string name : {"/a", "/b"}) {
    clone(name);
    edit(name, [&](Member& side) {
      side.write("out" + name + "1", "x");
      side.write("out" + name + "2", "x");
    });
  }
  EXPECT_TRUE(merge("/a").is_applied && merge("/b").is_applied);
  edit("/v", [](Member& volume) {
    EXPECT_EQ(must(volume.fs->totals(Caller::checked(), volume.ino("out"))).files, 4);
    EXPECT_EQ(volume.run({.verb = Verb::kMake, .path = "out/more", .mode = S_IFREG}).code(),
              EDQUOT);
  });
}

TEST_P(Family, AMergeThatDoesNotFitChangesNothing) {
  must(site_->remove("/v"));
  must(create_volume(*must(site_->create("/v", nullptr)),
                     {.cap_bytes = 2 * kMiB, .segment_bytes = kMinSegmentBytes},
                     site_->environment()));
  clone("/c");
  edit("/c", [](Member& side) { side.write("theirs", noise(1, 1'100'000)); });
  edit("/v", [](Member& volume) { volume.write("ours", noise(2, 1'100'000)); });
  EXPECT_EQ(merge_clone(*site_, "/c", "/v", {}).code(), ENOSPC);
  EXPECT_EQ(tree("/v").size(), 2);
  edit("/v", [](Member& volume) { volume.remove("ours"); });
  EXPECT_TRUE(merge("/c").is_applied);
  expect_sound(*site_, "/v");
}

TEST_P(Family, AMergeOfNamesAloneFitsWholeOrChangesNothing) {
  constexpr size_t kNames = 600;
  must(site_->remove("/v"));
  must(create_volume(*must(site_->create("/v", nullptr)),
                     {.cap_bytes = 2 * kMiB, .segment_bytes = kMinSegmentBytes},
                     site_->environment()));
  clone("/c");
  edit("/c", [](Member& side) {
    for (size_t i = 0; i < kNames; ++i) side.mkdir(std::to_string(i) + std::string(200, 'n'));
  });
  size_t fillers = 0;
  edit("/v", [&](Member& volume) {
    for (bool fits = true; fits; ++fillers) {
      volume.write(std::to_string(fillers), "x");
      fits = volume.fs->write({}, volume.ino(std::to_string(fillers)), 0, noise(1, 50'000)).ok();
    }
  });
  const size_t fillers_when_full = fillers;
  for (Result<MergeReport> merged = merge_clone(*site_, "/c", "/v", {}); !merged.ok();
       merged = merge_clone(*site_, "/c", "/v", {})) {
    ASSERT_EQ(merged.code(), ENOSPC) << merged.error().message();
    ASSERT_EQ(tree("/v").size(), 1 + fillers);
    edit("/v", [&](Member& volume) { volume.remove(std::to_string(--fillers)); });
  }
  EXPECT_LT(fillers, fillers_when_full);
  EXPECT_EQ(tree("/v").size(), 1 + fillers + kNames);
  expect_sound(*site_, "/v");
}

}  // namespace
}  // namespace bigdir::test
