#include <random>
#include <set>

#include "fs/volume/name_index/dir_index.h"
#include "fs/volume/name_index/name_table.h"
#include "fs/volume/name_index/run.h"
#include "fs/volume/scale_fixture.h"

namespace bigdir::test {
namespace {

using DirhashTest = ScaledVolume;

TEST(NameTable, FindsWhatIsLeftAfterErasesAmongCollisions) {
  std::mt19937_64 random(3);
  NameTable table;
  std::set<IndexRecord> expected;
  for (uint64_t position = 3; position < 2000; ++position) {
    // Few hashes, and some so high that their probes wrap around.
    const IndexRecord record{NameHash{(uint64_t{1} << kNameHashBits) - 1 - (random() % 64 << 34)},
                             Position{position}};
    table.insert(record);
    expected.insert(record);
    if (random() % 3 != 0) continue;
    table.erase(expected.extract(expected.lower_bound({record.hash})).value());
  }
  EXPECT_EQ(table.sorted(), std::vector(expected.begin(), expected.end()));
  for (const IndexRecord& record : expected) {
    std::vector<Position> matches;
    table.find(record.hash, matches);
    ASSERT_EQ(std::ranges::count(matches, record.position), 1);
  }
}

// How many of a million absent names pass the filters of a run of 65,536.
uint64_t false_matches(uint64_t older_names) {
  std::mt19937_64 random(3);
  const auto any_hash = [&] { return NameHash{random() >> (64 - kNameHashBits)}; };
  std::vector<NameHash> hashes(65'536);
  std::ranges::generate(hashes, any_hash);
  std::ranges::sort(hashes);
  RunBuilder builder(kRootIno, {1, kFirstNamePosition, next_position(kFirstNamePosition)},
                     hashes.size(), older_names);
  for (const NameHash hash : hashes) must(builder.add({hash, kFirstNamePosition}));
  must(builder.finish());

  const Run& run = builder.run();
  Filters filters(run.shards);
  for (const RunBuilder::Item& item : builder.items()) {
    if (item.key == run.filter_key(kRootIno, filters.size())) filters.append(item.value);
  }
  const auto passes = [&](NameHash hash) {
    return Filter::Bits(hash).are_in(*filters.find(run.filter_block_of(hash)));
  };
  EXPECT_TRUE(std::ranges::all_of(hashes, passes));
  uint64_t count = 0;
  for (int i = 0; i < 1'000'000; ++i) count += passes(any_hash()) ? 1 : 0;
  return count;
}

TEST(RunFilters, ErrFarLessInARunThatIsASmallPartOfItsDirectory) {
  EXPECT_NEAR(false_matches(/*older_names=*/0), 1400, 200);
  EXPECT_NEAR(false_matches(/*older_names=*/1'000'000), 35, 20);
}

TEST_F(DirhashTest, AgreesWithAScanThroughChurnRemountsAndCrashes) {
  options_ = tiny_options();
  options_.tuning.verify_lookups = true;
  std::mt19937_64 random(11);
  std::set<uint64_t> present;
  uint64_t merges = 0;
  for (const uint64_t budget : {kMiB, kKiB, uint64_t{0}, kMiB}) {
    options_.dirhash_max_bytes = budget;
    mount();
    for (int step = 0; step < 1000; ++step) {
      const uint64_t number = random() % 200;
      ASSERT_EQ(exists(number), present.contains(number)) << number;
      if (present.insert(number).second) {
        make(kRootIno, name_of(number));
      } else {
        must(fs().unlink({}, kRootIno, name_of(present.extract(number).value())));
      }
      if (step % 8 == 0) open_.volume->run_background_work();
    }
    merges += stat("dirhash.merges");
    must(budget == kKiB ? fs().close() : fs().sync(kRootIno));
  }
  EXPECT_GT(merges, 10U);
}

TEST_F(DirhashTest, ASmallDirectoryHasNoIndex) {
  mount();
  make_files(0, 80);
  EXPECT_EQ(stat("dirhash.directories"), 0U);
  make_files(80, 100);
  EXPECT_EQ(stat("dirhash.directories"), 1U);
}

TEST_F(DirhashTest, AFailedLookupSeldomReadsABucket) {
  mount();
  make_files(0, 20'000);
  ASSERT_GT(stat("dirhash.merges"), 0U);
  EXPECT_LT(cost("dirhash.buckets_read", [&] { make_files(20'000, 22'000); }), 40U);
  EXPECT_LT(stat("dirhash.scanned_entries"), 5000U);
}

TEST_F(DirhashTest, AFailedLookupInALargeDirectorySeldomTriesTheRuns) {
  mount();
  make_files(0, 12'000);
  EXPECT_LT(cost("dirhash.run_searches", [&] { make_files(12'000, 14'000); }), 100U);
  for (uint64_t number = 14'000; number-- > 0;) ASSERT_TRUE(exists(number)) << number;
}

TEST_F(DirhashTest, TheSummaryGivesWayToFilters) {
  options_.dirhash_max_bytes = 96 * kKiB;
  mount();
  make_files(0, 9000);
  ASSERT_LT(cost("dirhash.run_searches", [&] { make_files(9000, 10'000); }), 100U);
  for (uint64_t files = 10'000; files < 24'000; files += 1000) {
    make_files(files, files + 1000);
    ASSERT_LE(stat("dirhash.bytes"), 96 * kKiB);
  }
  EXPECT_GE(cost("dirhash.run_searches", [&] { make_files(24'000, 25'000); }), 1000U);
}

TEST_F(DirhashTest, LookupsInListingOrderSkipTheIndex) {
  mount();
  make_files(0, 3000);
  remount();
  for (uint64_t number = 0; number < 3000; ++number) ASSERT_TRUE(exists(number));
  EXPECT_LE(stat("dirhash.buckets_read"), 4U);
  EXPECT_GE(stat("dirhash.shortcut_hits"), 2998U);
}

TEST_F(DirhashTest, AfterACrashOnlyTheNewestEntriesAreScanned) {
  mount();
  make_files(0, 20'000);
  must(fs().sync(kRootIno));
  mount();
  EXPECT_TRUE(exists(19'999));
  EXPECT_TRUE(exists(0));
  EXPECT_LT(stat("dirhash.scanned_entries"), 3000U);
}

TEST_F(DirhashTest, ANameThatComesAndGoesLeavesNothingBehind) {
  mount();
  make_files(0, 1000);
  rest();
  const uint64_t bytes = stat("dirhash.bytes");
  const uint64_t runs = stat("dirhash.runs_stored");
  for (int round = 0; round < 5000; ++round) {
    make(kRootIno, "lock");
    must(fs().unlink({}, kRootIno, "lock"));
  }
  rest();
  EXPECT_EQ(stat("dirhash.bytes"), bytes);
  EXPECT_EQ(stat("dirhash.runs_stored"), runs);
}

TEST_F(DirhashTest, ASweepOverManyDirectoriesSparesTheOneInUse) {
  options_.dirhash_max_bytes = 32 * kKiB;
  mount();
  std::vector<Ino> dirs;
  for (uint64_t number = 0; number < 60; ++number) {
    make_files(0, 100, dirs.emplace_back(make(kRootIno, name_of(number), S_IFDIR)));
  }
  remount();
  ASSERT_TRUE(exists(0, dirs[0]));
  for (size_t step = 0; step < 300; ++step) {
    ASSERT_TRUE(exists(step % 100, dirs[1 + step % 59]));
    ASSERT_EQ(cost("dirhash.scanned_entries", [&] { EXPECT_FALSE(exists(100, dirs[0])); }), 0U);
    ASSERT_LE(stat("dirhash.bytes"), 32 * kKiB);
  }
  EXPECT_LT(stat("dirhash.evictions"), 300U / 8) << "it thrashes";

  // One that comes into steady use still gets an index.
  for (int step = 0; step < 1000; ++step) ASSERT_FALSE(exists(100, dirs.back()));
  EXPECT_EQ(cost("dirhash.scanned_entries", [&] { EXPECT_FALSE(exists(100, dirs.back())); }), 0U);
  EXPECT_GT(stat("dirhash.evictions"), 0U);
}

TEST_F(DirhashTest, AFullHostLeavesNoDirectoryToBeScannedForGood) {
  options_.dirhash_max_bytes = 0;
  mount();
  disk_->set_capacity(2 * kMiB);
  uint64_t files = 0;
  while (fs().make({}, {kRootIno, name_of(files)}, {.mode = S_IFREG}).ok()) ++files;
  open_.volume->run_background_work();
  disk_->set_capacity(kGiB);
  make_files(files, files + 2000);
  EXPECT_LT(cost("dirhash.scanned_entries", [&] { make_files(files + 2000, files + 3000); }),
            1000U);
}

TEST_F(DirhashTest, WithNoBudgetALargeDirectoryIsStillNotScanned) {
  options_.dirhash_max_bytes = 0;
  mount();
  make_files(0, 10'000);
  EXPECT_LT(cost("dirhash.scanned_entries", [&] { make_files(10'000, 11'000); }), 1000U);
  EXPECT_LT(stat("dirhash.bytes"), 8 * kKiB);
}

}  // namespace
}  // namespace bigdir::test
