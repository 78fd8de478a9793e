#include <future>
#include <set>

#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

class Listings : public SlowSource {
 protected:
  // A page at a time, with `between` called for each name before the next page.
  std::multiset<std::string> page_through(bool new_handles,
                                          const std::function<void(const std::string&)>& between) {
    std::multiset<std::string> names;
    std::unique_ptr<Listing> listing;
    for (Position position = kListingStart;;) {
      if (new_handles) listing = nullptr;
      if (!listing) listing = must(fs().open_dir({}, kRootIno));
      const std::vector<Listed> page = must(read_entries(*listing, position, 100));
      if (page.empty()) return names;
      position = page.back().position;
      for (const Listed& entry : page) {
        if (!entry.is_dots()) between(*names.insert(entry.name));
      }
    }
  }

  static std::multiset<std::string> all_files(int count) {
    std::multiset<std::string> names;
    for (int number = 0; number < count; ++number) names.insert(file_name(number));
    return names;
  }
};

TEST_F(Listings, OpeningWithoutReadingLeaksNothing) {
  put_files("d", 10);
  mount();
  const Ino directory = ino("d");
  const int descriptors = open_descriptors();
  const uint64_t bytes = counter("cache.bytes");
  for (int round = 0; round < 500; ++round) must(fs().open_dir({}, directory));
  wait_until_idle();
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_EQ(counter("cache.bytes"), bytes);
  EXPECT_EQ(faults_.count(SourceCall::kReadDirectory), 0);
}

TEST_F(Listings, HalfReadDirectoriesKeepOnlySoManyDescriptors) {
  for (int number = 0; number < 150; ++number) put_files(std::to_string(number), 2);
  options_.read_ahead = false;
  mount();
  const int descriptors = open_descriptors();
  for (int number = 0; number < 150; ++number) {
    must(read_entries(*must(fs().open_dir({}, ino(std::to_string(number)))), kListingStart, 3));
  }
  wait_until_idle();
  EXPECT_LE(open_descriptors(), descriptors + 64);
}

TEST_F(Listings, ANewHandleForEachPageReadsTheSourceOnceThoughItOutgrowsTheCache) {
  put_files(".", 3000);
  options_.memory_bytes = 256 * kKiB;
  mount();
  page_through(false, [](const std::string& /*name*/) {});
  const int one_pass = faults_.count(SourceCall::kReadDirectory);
  mount();
  EXPECT_EQ(page_through(true, [&](const std::string& /*name*/) { expire(); }), all_files(3000));
  EXPECT_EQ(faults_.count(SourceCall::kReadDirectory), one_pass);
}

TEST_F(Listings, UnlinkingEachNameEmptiesADirectoryThatOutgrowsTheCache) {
  put_files(".", 3000);
  options_.memory_bytes = 256 * kKiB;
  mount();
  const auto names = page_through(false, [&](const std::string& name) {
    must(fs().unlink({}, kRootIno, name));
    ASSERT_LE(counter("cache.bytes"), 2 * options_.memory_bytes);
  });
  EXPECT_EQ(names, all_files(3000));
  EXPECT_TRUE(std::filesystem::is_empty("."));
}

TEST_F(Listings, SeekingBackBeyondWhatIsKeptFindsTheSameEntries) {
  put_files(".", 3000);
  options_.memory_bytes = 256 * kKiB;
  mount();
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, kRootIno));
  const std::vector<Listed> all = must(read_entries(*listing, kListingStart));
  for (const int index : {2000, 5, 2990}) {
    EXPECT_EQ(must(read_entries(*listing, all[index].position, 1)).at(0), all[index + 1]);
  }
  EXPECT_TRUE(must(read_entries(*listing, Position{~0ULL >> 1})).empty());
}

TEST_F(Listings, TypesAreFilledInWhereTheSourceGivesNone) {
  put_file("directory/file", "");
  put_file("regular", "");
  std::filesystem::create_symlink("regular", "symlink");
  faults_.hide_types();
  for (const bool read_ahead : {true, false}) {
    options_.read_ahead = read_ahead;
    mount();
    std::map<std::string, FileType> types;
    for (const Listed& entry :
         must(read_entries(*must(fs().open_dir({}, kRootIno)), kDotDotPosition))) {
      types[entry.name] = entry.type;
    }
    EXPECT_EQ(types, (std::map<std::string, FileType>{{"directory", FileType::kDirectory},
                                                      {"regular", FileType::kRegular},
                                                      {"symlink", FileType::kSymlink}}));
  }
}

TEST_F(Listings, AFailureIsReportedAndNeverTakenForTheEnd) {
  put_files(".", 10);
  mount();
  faults_.fail(FaultInjector::only(SourceCall::kOpenDirectory, ""), EACCES);
  EXPECT_EQ(fs().open_dir({}, kRootIno).code(), EACCES);
  faults_.fail(FaultInjector::only(SourceCall::kReadDirectory, ""), EIO);
  EXPECT_EQ(names_in(fs(), kRootIno).code(), EIO);
  faults_.heal();
  EXPECT_EQ(stat(file_name(3)).code(), 0);
  EXPECT_EQ(list("").size(), 10);
}

TEST_F(Listings, ALockFileMadeOverAndOverLeavesNothingBehind) {
  mount();
  list("");
  for (int round = 0; round < 9000; ++round) {
    fs().forget(must(fs().make({}, {kRootIno, "lock"}, {S_IFREG | 0600})).ino, 1);
    must(fs().unlink({}, kRootIno, "lock"));
  }
  EXPECT_LT(counter("cache.bytes"), 10 * kKiB);
}

TEST_F(Listings, ARenameReachesAListingThoughTheCacheIsEmptiedMeanwhile) {
  put_file("d/old", "");
  options_.memory_bytes = 256 * kKiB;
  options_.read_ahead = false;
  mount();
  const Ino directory = ino("d");
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, directory));
  ASSERT_EQ(must(read_entries(*listing, kListingStart)).size(), 3);

  faults_.block(FaultInjector::only(SourceCall::kChange, "d/old"), FaultInjector::When::kAfterCall);
  std::future<Status> renamed =
      std::async([&] { return fs().rename({}, {directory, "old", directory, "new"}); });
  ASSERT_TRUE(faults_.await_blocked(1));
  for (int number = 0; number < 1000; ++number) EXPECT_EQ(stat(file_name(number)).code(), ENOENT);
  EXPECT_GT(counter("cache.evictions"), 100);
  faults_.heal();
  must(renamed.get());
  EXPECT_EQ(must(read_entries(*listing, kDotDotPosition)).size(), 0);
}

TEST_F(Listings, APositionStaysValidAfterAReadThatTookNothing) {
  put_files(".", 300);
  options_.memory_bytes = 256 * kKiB;
  options_.read_ahead = false;
  mount();
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, kRootIno));
  const Listed first = must(read_entries(*listing, kListingStart, 3)).back();
  // One name stays beyond the first batch. All that lies before it is skipped, and fills the cache.
  Names others;
  for (const auto& entry : std::filesystem::directory_iterator(".")) {
    if (entry.path().filename() != first.name) others.push_back(entry.path().filename());
  }
  const std::string survivor = others.back();
  others.pop_back();
  for (const std::string& name : others) must(fs().unlink({}, kRootIno, name));
  for (int number = 0; number < 2500; ++number) create("late" + std::to_string(number));

  must(listing->read(first.position, Detail::kNames, [](const ListedEntry&) { return false; }));
  const std::vector<Listed> rest = must(read_entries(*listing, first.position));
  ASSERT_EQ(rest.size(), 1);
  EXPECT_EQ(rest[0].name, survivor);
}

}  // namespace
}  // namespace bigdir::test
