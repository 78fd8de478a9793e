#include "fs/conformance/operations/files.h"
#include "fs/volume/scale_fixture.h"

namespace bigdir::test {
namespace {

class ScaleTest : public ScaledVolume {
 protected:
  uint64_t held_bytes() {
    return stat("cache.bytes") + stat("memtable.bytes") + stat("dirhash.bytes") +
           stat("dirty.bytes");
  }
  uint64_t budget_bytes() {
    return *options_.tuning.cache_bytes + 2 * *options_.tuning.memtable_bytes +
           *options_.dirhash_max_bytes;
  }

  // Of a fresh mount, up to its first entry and first lookup.
  uint64_t reads_at_first_use(uint64_t number) {
    remount();
    EXPECT_EQ(must(read_entries(*must(fs().open_dir({}, kRootIno)), kListingStart, 3)).size(), 3U);
    EXPECT_TRUE(exists(number));
    return stat("backend.reads");
  }
};

TEST_F(ScaleTest, FirstUseOfAHugeDirectoryReadsLittleMoreThanOfASmallOne) {
  mount();
  make_files(0, 1000);
  const uint64_t small = reads_at_first_use(500);
  make_files(1000, 40'000);
  EXPECT_LE(reads_at_first_use(20'000), 3 * small);
}

TEST_F(ScaleTest, TheBudgetHoldsHoweverManyFilesAreMadeOrSeen) {
  mount();
  for (uint64_t first = 0; first < 30'000; first += 500) {
    make_files(first, first + 500);
    ASSERT_LE(held_bytes(), budget_bytes());
  }
  remount();
  for (uint64_t step = 0; step < 3000; ++step) ASSERT_TRUE(exists(step * 7919 % 30'000));
  EXPECT_GT(stat("backend.read_bytes"), 4 * budget_bytes());
  EXPECT_LE(held_bytes(), budget_bytes());
}

TEST_F(ScaleTest, AListingWithAttributesReadsEachNodeOnce) {
  mount();
  make_files(0, 10'000);
  remount();
  EXPECT_EQ(must(read_entries(*must(fs().open_dir({}, kRootIno)), kListingStart, SIZE_MAX,
                              Detail::kAttributes))
                .size(),
            10'002U);
  EXPECT_LT(stat("backend.read_bytes"), stat("space.tree_bytes"));
}

TEST_F(ScaleTest, AThinnedDirectoryGivesBackItsRecordsAndItsIndex) {
  mount();
  make_files(0, 10'000);
  rest();
  const uint64_t full = stat("space.tree_bytes");
  for (uint64_t number = 0; number < 10'000; ++number) {
    if (number % 100 != 0) must(fs().unlink({}, kRootIno, name_of(number)));
  }
  rest();
  EXPECT_LT(stat("space.tree_bytes"), full / 20);
  for (uint64_t number = 0; number < 10'000; number += 50)
    ASSERT_EQ(exists(number), number % 100 == 0);
}

TEST_F(ScaleTest, TheHostGetsItsSpaceBackOnceTheVolumeIsIdle) {
  mount();
  for (uint64_t number = 0; number < 1000; ++number) {
    must(fs().write({}, make(kRootIno, name_of(number)), 0, std::string(16'000, 'x')));
  }
  rest();
  const uint64_t full = disk_->allocated_bytes();
  // The survivors are spread over all segments, so only the cleaner can free them.
  for (uint64_t number = 0; number < 1000; ++number) {
    if (number % 5 != 0) must(fs().unlink({}, kRootIno, name_of(number)));
  }
  rest();
  EXPECT_LT(disk_->allocated_bytes(), full / 3);
  EXPECT_EQ(must(read_file(fs(), must(fs().lookup({}, kRootIno, name_of(5))).ino, 0, 20'000)),
            std::string(16'000, 'x'));
}

TEST_F(ScaleTest, ARecordThatIsChangedAgainIsNotReadBack) {
  mount();
  const Ino file = make(kRootIno, "database");
  std::string contents(200 * kPageBytes, 'a');
  const auto change_record = [&](uint64_t page, size_t at, char to) {
    const uint64_t start = page * kPageBytes + 100;
    EXPECT_EQ(must(read_file(fs(), file, start, kPageBytes)), contents.substr(start, kPageBytes));
    contents[start + at] = to;
    must(fs().write({}, file, start, contents.substr(start, kPageBytes)));
    must(fs().sync(file));
  };
  must(fs().write({}, file, 0, contents));
  must(fs().sync(file));
  const uint64_t for_one_page = cost("backend.written_bytes", [&] { change_record(1, 0, 'b'); });
  EXPECT_EQ(cost("backend.reads", [&] { change_record(1, kPageBytes - 1, 'c'); }), 0U);
  EXPECT_EQ(cost("backend.reads", [&] { change_record(1, 5, 'd'); }), 0U);
  contents[3 * kPageBytes - 1] = contents[3 * kPageBytes] = 'x';
  const auto change_two_pages = [&] {
    must(fs().write({}, file, 3 * kPageBytes - 1, "xx"));
    must(fs().sync(file));
  };
  EXPECT_GT(cost("backend.written_bytes", change_two_pages), for_one_page);

  // The cached page is now out of date.
  must(fs().write({}, file, kPageBytes, contents.replace(kPageBytes, 1, "e").substr(kPageBytes)));
  must(fs().sync(file));
  EXPECT_EQ(must(read_file(fs(), file, 0, contents.size())), contents);

  for (uint64_t page = 0; page < 199; ++page) change_record(page, 7, 'f');
  EXPECT_LE(stat("cache.page_bytes"), *options_.dirhash_max_bytes);
  rest();
  EXPECT_EQ(stat("cache.page_bytes"), 0U);
  remount();
  EXPECT_EQ(must(read_file(fs(), file, 0, contents.size())), contents);
}

TEST_F(ScaleTest, PagesDirtiedInAnyOrderAreReadBackInOneRequest) {
  mount();
  const std::array files{make(kRootIno, "a"), make(kRootIno, "b")};
  for (uint64_t page = 8; page-- > 0;) {
    for (const Ino file : files)
      must(fs().write({}, file, page * kPageBytes, std::string(kPageBytes, 'x')));
  }
  must(fs().sync(kRootIno));
  EXPECT_EQ(cost("backend.reads", [&] { must(read_file(fs(), files[0], 0, 8 * kPageBytes)); }), 1U);
}

}  // namespace
}  // namespace bigdir::test
