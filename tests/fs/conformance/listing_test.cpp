#include <algorithm>
#include <map>

#include "fs/conformance/conformance.h"

namespace bigdir::test {
namespace {

TEST_P(AnyFilesystem, UnlinkingEachNameAsItIsListedEmptiesTheDirectory) {
  const Names made = make_files(10'000);
  EXPECT_EQ(list_while([&](const std::string& name) { must(fs().unlink({}, kRootIno, name)); }),
            made);
  EXPECT_EQ(names(), Names());
}

TEST_P(AnyFilesystem, AListingEndsThoughEachNameIsRenamedAwayAndBack) {
  const Names made = make_files(5000);
  const auto away_and_back = [&](const std::string& name) {
    must(rename(name, "away"));
    must(rename("away", name));
  };
  EXPECT_EQ(list_while(away_and_back), made);
}

TEST_P(AnyFilesystem, AListingEndsThoughEachNameIsRenamedToANewOne) {
  const Names made = make_files(5000);
  EXPECT_EQ(list_while([&](const std::string& name) { must(rename(name, name + "+")); }), made);
}

TEST_P(AnyFilesystem, NamesThatStayAreListedOnceWhileOthersComeAndGo) {
  Names doomed = make_files(1000, "doomed");
  const Names stable = make_files(1000, "stable");
  Names seen = list_while([&](const std::string& name) {
    make_file(kRootIno, "late-" + name);
    if (!doomed.empty()) must(fs().unlink({}, kRootIno, doomed.extract(doomed.begin()).value()));
  });
  std::erase_if(seen, [](const std::string& name) { return name.starts_with("doomed"); });
  EXPECT_EQ(seen, stable);
}

TEST_P(AnyFilesystem, RewindingShowsNamesMadeSinceTheListingBegan) {
  make_files(10);
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, kRootIno));
  EXPECT_EQ(must(read_entries(*listing, kListingStart)).size(), 12);
  make_files(20, "late");
  EXPECT_EQ(must(read_entries(*listing, kListingStart)).size(), 32);
}

TEST_P(AnyFilesystem, ASecondListingSeesNamesMadeDuringTheFirst) {
  Names all = make_files(200);
  const std::unique_ptr<Listing> first = must(fs().open_dir({}, kRootIno));
  const Position halfway = must(read_entries(*first, kListingStart, 100)).back().position;
  all.merge(make_files(40, "late"));
  EXPECT_EQ(names(), all);
  EXPECT_EQ(must(read_entries(*first, halfway)).size(), 102);
}

TEST_P(AnyFilesystem, SeekingToEachPositionGivesTheEntryAfterIt) {
  make_files(300);
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, kRootIno));
  const std::vector<Listed> first_page = must(read_entries(*listing, kListingStart, 50));
  const std::vector<Listed> all = must(read_entries(*listing, kListingStart));
  ASSERT_EQ(all.size(), 302);
  EXPECT_TRUE(std::equal(first_page.begin(), first_page.end(), all.begin()));
  for (size_t i = all.size() - 1; i > 0; --i) {
    ASSERT_EQ(must(read_entries(*listing, all[i - 1].position, 1)).at(0).name, all[i].name);
  }
  for (const uint64_t garbage : {uint64_t{12'345}, uint64_t{1} << 40, kMaxFileBytes, UINT64_MAX}) {
    EXPECT_LE(must(read_entries(*listing, Position{garbage})).size(), all.size());
  }
}

// Pages of one entry put a boundary between any two names that share a hash.
TEST_P(AnyFilesystem, EachPageCanComeFromANewHandle) {
  const Names made = make_files(500);
  for (const size_t page_size : {1, 64}) {
    Names seen;
    for (Position after = kDotDotPosition; seen.size() <= made.size();) {
      const auto page = must(read_entries(*must(fs().open_dir({}, kRootIno)), after, page_size));
      if (page.empty()) break;
      for (const Listed& entry : page) seen.insert(entry.name);
      after = page.back().position;
    }
    EXPECT_EQ(seen, made);
  }
}

TEST_P(AnyFilesystem, EveryListingGivesTheDotsFirstAndTrueTypesAndNumbers) {
  for (const uint32_t type : {S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFSOCK}) {
    must(try_make(kRootIno, std::to_string(type), {.mode = type | 0700, .symlink_target = "t"}));
  }
  for (int round = 0; round < 2; ++round) {
    const std::vector<Listed> listed = entries();
    ASSERT_EQ(listed.size(), 7);
    EXPECT_EQ(listed[0].name, ".");
    EXPECT_EQ(listed[1].name, "..");
    for (const Listed& entry : std::span(listed).subspan(2)) {
      EXPECT_EQ(entry.type, type_of_mode(std::stoul(entry.name)));
      EXPECT_EQ(entry.ino, must(fs().lookup({}, kRootIno, entry.name)).shown_ino());
    }
  }
}

TEST_P(StoredFilesystem, PositionsRiseAndFitA32BitProgram) {
  make_files(3000);
  Position last = kListingStart;
  for (const Listed& entry : entries()) {
    ASSERT_GT(entry.position, std::exchange(last, entry.position));
    ASSERT_LT(raw(entry.position), INT32_MAX);
    ASSERT_LT(raw(entry.ino), INT32_MAX);
  }
}

TEST_P(StoredFilesystem, ThePositionOfARemovedNameIsALowerBound) {
  make_files(100);
  const std::vector<Listed> all = entries();
  for (size_t i = 40; i < 60; ++i) must(fs().unlink({}, kRootIno, all[i].name));
  const auto rest = must(read_entries(*must(fs().open_dir({}, kRootIno)), all[50].position));
  EXPECT_TRUE(std::equal(rest.begin(), rest.end(), all.begin() + 60, all.end()));
}

TEST_P(StoredFilesystem, ReplacingOrExchangingKeepsANamesPosition) {
  const Names made = make_files(200);
  const auto positions = [&] {
    std::map<std::string, Position> found;
    for (const Listed& entry : entries()) found[entry.name] = entry.position;
    return found;
  };
  const auto before = positions();
  const auto replace_and_exchange = [&](const std::string& name) {
    make_file(kRootIno, "new");
    must(rename("new", "file7"));
    must(rename(name, "file9", RenameMode::kExchange));
  };
  EXPECT_EQ(list_while(replace_and_exchange), made);
  EXPECT_EQ(positions(), before);
}

TEST_P(StoredFilesystem, AListingStopsAtTheFirstEntryRefused) {
  make_files(1000);
  int offers = 0;
  must(must(fs().open_dir({}, kRootIno))
           ->read(kListingStart, Detail::kNames, [&](const ListedEntry&) { return ++offers < 5; }));
  EXPECT_EQ(offers, 5);
}

TEST_P(StoredFilesystem, OnlyEntriesTakenAsLookupsAreCountedAndOnce) {
  make_files(600);
  const std::vector<Listed> all = entries(kRootIno, Detail::kAttributes);
  must(read_entries(*must(fs().open_dir({}, kRootIno)), kListingStart, 400, Detail::kLookups));
  for (size_t i = 2; i < all.size(); ++i) {
    ASSERT_EQ(all[i].attr, attr(all[i].ino));
    must(fs().unlink({}, kRootIno, all[i].name));
    ASSERT_EQ(fs().get_attr(all[i].ino).code(), i < 400 ? 0 : ESTALE) << i;
    fs().forget(all[i].ino, 1);
    ASSERT_EQ(fs().get_attr(all[i].ino).code(), ESTALE) << i;
  }
}

}  // namespace
}  // namespace bigdir::test
