// A miss is a round trip that the caller waits for. Prefetches finish after each of its steps, as
// if the source could take any number of requests at once, so the counts do not depend on timing.

#include <fmt/core.h>
#include <sys/stat.h>

#include <deque>
#include <map>
#include <random>

#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

class Prefetching : public SlowSource {
 protected:
  using Visit = std::function<void(const std::string& path)>;

  // 6 directories of 6 directories of 6 files.
  static void put_tree() {
    for (int number = 0; number < 36; ++number) {
      put_files("top/d" + std::to_string(number / 6) + "/d" + std::to_string(number % 6), 6);
    }
  }

  // The host chooses inode numbers, so the files are named after it has. In the order of their
  // numbers come the first `agreeing` names, and then the others backwards.
  static void put_files_numbered_by_name_up_to(const std::string& directory, int count,
                                               int agreeing) {
    put_files("unnamed", count);
    std::map<ino_t, std::string> by_number;
    for (const auto& entry : std::filesystem::directory_iterator("unnamed")) {
      struct stat status{};
      ASSERT_EQ(::stat(entry.path().c_str(), &status), 0);
      by_number[status.st_ino] = entry.path();
    }
    std::filesystem::create_directory(directory);
    for (int rank = 0; const auto& [number, path] : by_number) {
      const int name = rank < agreeing ? rank : count - 1 - (rank - agreeing);
      const std::string named = directory + "/" + file_name(name);
      std::filesystem::rename(path, named);
      put_file(named, named);
      ++rank;
    }
  }

  void visit_each(const std::string& directory, const Names& names, const Visit& visit) {
    for (const std::string& name : names) {
      visit(directory + "/" + name);
      wait_until_idle();
    }
  }

  void walk(const std::string& directory, bool by_name, const Visit& visit_file) {
    Names names = list(directory);
    if (by_name) std::ranges::sort(names);
    wait_until_idle();
    visit_each(directory, names, [&](const std::string& path) {
      std::filesystem::is_directory(path) ? walk(path, by_name, visit_file) : visit_file(path);
    });
  }

  // The requests that `work` causes, with prefetching and without.
  std::pair<int, int> requests_with_and_without(const std::function<void()>& work) {
    const auto requests = [&](bool read_ahead) {
      options_.read_ahead = read_ahead;
      mount();
      work();
      wait_until_idle();
      return faults_.count();
    };
    return {requests(true), requests(false)};
  }

  const Visit do_nothing_ = [](const std::string& /*path*/) {};
  const Visit do_stat_ = [this](const std::string& path) { must(stat(path)); };
  const Visit do_read_ = [this](const std::string& path) { EXPECT_EQ(read(path), path); };
};

TEST_F(Prefetching, AttributesAreReadyForACallerWhoGoesInListingOrder) {
  put_files("d", 400);
  mount();
  visit_each("d", list("d"), do_stat_);
  EXPECT_LE(counter("attributes.misses"), 6);
  EXPECT_LE(faults_.count(SourceCall::kStat), 401 + 3);
}

// One order can pass for the other at first: files are often made in the order of their names.
TEST_F(Prefetching, AttributesAreReadyForACallerWhoSortsByNameOrByInode) {
  for (const int agreeing : {0, 5, 7, 8, 9, 10, 12, 200, 400}) {
    const std::string directory = "d" + std::to_string(agreeing);
    put_files_numbered_by_name_up_to(directory, 400, agreeing);
    for (const bool by_name : {true, false}) {
      mount();
      std::vector<Listed> entries =
          must(read_entries(*must(fs().open_dir({}, ino(directory))), kDotDotPosition));
      wait_until_idle();
      std::ranges::sort(entries, [&](const Listed& a, const Listed& b) {
        return by_name ? a.name < b.name : a.ino < b.ino;
      });
      for (const Listed& entry : entries) visit_each(directory, {entry.name}, do_stat_);
      EXPECT_LE(counter("attributes.misses"), 16) << directory << (by_name ? " by name" : "");
    }
  }
}

TEST_F(Prefetching, AttributesThatCameWithTheListingAreTakenAtOnce) {
  put_files("d", 400);
  faults_.set_round_trip(0s);
  mount();
  Names names = list("d");
  wait_until_idle();
  faults_.reset_counts();
  std::shuffle(names.begin(), names.end(), std::mt19937(1));
  visit_each("d", names, do_stat_);
  EXPECT_EQ(faults_.count(), 0);
}

TEST_F(Prefetching, AttributesThatCostARoundTripAreNotFetchedForAListingAlone) {
  put_files("d", 400);
  mount();
  list("d");
  wait_until_idle();
  EXPECT_LE(faults_.count(SourceCall::kStat), 1 + 3);
}

TEST_F(Prefetching, SubdirectoriesAreListedAheadOfAWalk) {
  put_tree();
  for (const bool by_name : {true, false}) {
    mount();
    walk("top", by_name, do_nothing_);
    EXPECT_LE(counter("listings.misses"), 4) << by_name;
    EXPECT_EQ(faults_.count(SourceCall::kOpenDirectory), 43) << by_name;
    EXPECT_EQ(faults_.count(SourceCall::kOpen), 0) << by_name;
  }
}

TEST_F(Prefetching, SmallFilesAreReadAheadOfAnArchiverAcrossDirectories) {
  put_tree();
  mount();
  walk("top", false, do_read_);
  EXPECT_LE(counter("contents.misses"), 6);
  EXPECT_EQ(faults_.count(SourceCall::kOpen), 216);
  EXPECT_GE(counter("contents.hit_percent"), 97);
}

TEST_F(Prefetching, AWalkIsServedInAnyOrder) {
  put_tree();
  std::mt19937 chance(1);
  const std::map<std::string, std::function<void(Names&)>> arrangements{
      {"sorted", [](Names& names) { std::ranges::sort(names); }},
      {"reversed", [](Names& names) { std::ranges::sort(names, std::greater()); }},
      {"shuffled", [&](Names& names) { std::shuffle(names.begin(), names.end(), chance); }}};
  for (const auto& [order, arrange] : arrangements) {
    for (const bool breadth_first : {false, true}) {
      mount();
      for (std::deque<std::string> pending{"top"}; !pending.empty(); wait_until_idle()) {
        const std::string path = pending.front();
        pending.pop_front();
        if (!std::filesystem::is_directory(path)) {
          do_read_(path);
          continue;
        }
        Names names = list(path);
        arrange(names);
        for (std::string& name : names) name.insert(0, path + "/");
        pending.insert(breadth_first ? pending.end() : pending.begin(), names.begin(), names.end());
      }
      SCOPED_TRACE(order + (breadth_first ? ", breadth first" : ""));
      EXPECT_LE(counter("listings.misses"), 8);
      EXPECT_LE(counter("contents.misses"), 12);
      EXPECT_LE(faults_.count(SourceCall::kRead), 216);
    }
  }
}

TEST_F(Prefetching, SeveralThreadsAreServedInOneLargeDirectory) {
  put_files("d", 1200);
  mount();
  list("d");
  for (int step = 0; step < 400; ++step) {
    visit_each("d", {file_name(step % 4 * 300 + step / 4)}, do_stat_);
  }
  EXPECT_LE(counter("attributes.misses"), 30);
}

TEST_F(Prefetching, AWalkThatStopsAtADepthWastesLittle) {
  for (int number = 0; number < 900; ++number) {
    std::filesystem::create_directories(fmt::format("top/{}/{}", number / 30, number % 30));
  }
  mount();
  visit_each("top", list("top"), [&](const std::string& path) { list(path); });
  EXPECT_LE(counter("listings.misses"), 3);
  EXPECT_LE(faults_.count(SourceCall::kOpenDirectory), 64 + 4 * 31);
}

TEST_F(Prefetching, FilesThatAreOpenedAgainInTheSameOrderAreRevalidatedAhead) {
  Names paths;
  for (int number = 0; number < 50; ++number) {
    paths.push_back(std::to_string(number * 7 % 50) + "/file");
    put_file("top/" + paths.back(), "top/" + paths.back());
  }
  mount();
  visit_each("top", paths, do_stat_);
  clock_.sleep(5s);
  visit_each("top", paths, do_read_);
  clock_.sleep(5s);
  const uint64_t misses = counter("contents.misses");
  faults_.reset_counts();
  visit_each("top", paths, do_read_);
  EXPECT_LE(counter("contents.misses") - misses, 3);
  EXPECT_EQ(faults_.count(SourceCall::kRead), 0);
}

TEST_F(Prefetching, ASearchAlongAPathIsAnsweredFromListings) {
  for (const char* directory : {"a", "b", "c"}) put_files(directory, 5);
  mount();
  for (int number = 0; number < 100; ++number) {
    for (const char* directory : {"a", "b", "c"}) {
      EXPECT_EQ(stat(fmt::format("{}/{}.h", directory, number)).code(), ENOENT);
      wait_until_idle();
    }
  }
  EXPECT_LE(counter("attributes.misses"), 3 + 8);
}

TEST_F(Prefetching, AListingAloneTakesOnlySoManyAttributes) {
  put_files("d", 3000);
  faults_.set_round_trip(0s);
  options_.memory_bytes = 2 * kMiB;
  mount();
  list("d");
  wait_until_idle();
  EXPECT_GT(counter("guesses.made"), 0);
  EXPECT_LE(counter("guesses.made"), options_.memory_bytes / 3 / proxy::InodeTable::kInodeBytes);
}

TEST_F(Prefetching, ALargeFileIsRequestedAheadOfAReaderWhoGoesInOrder) {
  put_file("file", "");
  std::filesystem::resize_file("file", 64 * kMiB);
  mount();
  std::string bytes(128 * kKiB, '\0');
  for (const uint64_t stride : {3 * kMiB, 128 * kKiB}) {
    const std::unique_ptr<OpenFile> file = open("file", O_RDONLY);
    for (uint64_t step = 1; step <= 8; ++step) must(file->read(step * stride, bytes));
    wait_until_idle();
    EXPECT_EQ(faults_.count(SourceCall::kAdvise) > 16, stride == bytes.size());
  }
}

TEST_F(Prefetching, LargeFilesAreNotReadAhead) {
  for (int number = 0; number < 20; ++number) {
    put_file("d/" + file_name(number), "");
    std::filesystem::resize_file("d/" + file_name(number), kMiB);
  }
  mount();
  visit_each("d", list("d"), [&](const std::string& path) { open(path, O_RDONLY); });
  EXPECT_EQ(faults_.count(SourceCall::kOpen), 20);
  EXPECT_EQ(faults_.count(SourceCall::kRead), 0);
}

TEST_F(Prefetching, TargetsOfLinksAreReadAheadOnceTheCallerReadsSome) {
  std::filesystem::create_directory("d");
  for (int n = 0; n < 100; ++n)
    std::filesystem::create_symlink("d/" + file_name(n), "d/" + file_name(n));
  mount();
  visit_each("d", list("d"),
             [&](const std::string& path) { EXPECT_EQ(must(fs().read_link(ino(path))), path); });
  EXPECT_LE(counter("contents.misses"), 6);
}

TEST_F(Prefetching, SortedNamesThatWereNeverListedBringInTheirDirectories) {
  put_tree();
  faults_.set_round_trip(0s);
  mount();
  Names paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("top")) {
    if (entry.is_regular_file()) paths.push_back(entry.path().lexically_relative("top"));
  }
  std::ranges::sort(paths);
  visit_each("top", paths, do_stat_);
  EXPECT_LE(counter("attributes.misses"), paths.size() / 3);
}

TEST_F(Prefetching, EntriesAreReadAheadOfTheReaderButOnlySoFar) {
  put_files("d", 3000);
  options_.memory_bytes = kMiB;
  mount();
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, ino("d")));
  Position position = must(read_entries(*listing, kListingStart, 100)).back().position;
  wait_until_idle();
  const int at_first = faults_.count(SourceCall::kReadDirectory);
  EXPECT_LE(at_first, 2);

  // From here on the reader finds its entries without the source.
  for (int page = 0; page < 25; ++page) {
    faults_.block(FaultInjector::any(), FaultInjector::When::kBeforeCall);
    position = must(read_entries(*listing, position, 100)).back().position;
    faults_.heal();
    wait_until_idle();
  }
  EXPECT_GT(faults_.count(SourceCall::kReadDirectory), at_first);
}

TEST_F(Prefetching, PrefetchesAreFetchedSideBySideAndACallerDoesNotWaitBehindThem) {
  put_files("d", 100);
  put_file("other", "other");
  mount();
  const Names names = list("d");
  visit_each("d", {names.begin(), names.begin() + 3}, do_stat_);
  faults_.block(
      [&](SourceCall /*call*/, std::string_view path) {
        return path.starts_with("d/") && !path.ends_with(names[3]);
      },
      FaultInjector::When::kBeforeCall, 4);
  do_stat_("d/" + names[3]);
  ASSERT_TRUE(faults_.await_blocked(4));

  EXPECT_EQ(read("other"), "other");
  EXPECT_EQ(list("").size(), 2);
  for (const std::string& name : names) do_stat_("d/" + name);
  faults_.heal();
}

TEST_F(Prefetching, RandomAccessInOneDirectoryCostsAtMostATenthMore) {
  put_files_numbered_by_name_up_to("d", 1000, 1000);
  const auto [with, without] = requests_with_and_without([&] {
    list("d");
    std::mt19937 chance(1);
    for (int step = 0; step < 400; ++step) {
      visit_each("d", {file_name(static_cast<int>(chance() % 1000))},
                 step % 2 == 0 ? do_stat_ : do_read_);
    }
  });
  EXPECT_LE(with, without * 1.1);
}

TEST_F(Prefetching, RandomAccessAcrossDirectoriesCostsAtMostATenthMore) {
  for (int number = 0; number < 200; ++number) put_files("top/" + std::to_string(number), 5);
  const auto [with, without] = requests_with_and_without([&] {
    list("top");
    std::mt19937 chance(2);
    for (int step = 0; step < 150; ++step) {
      const std::string directory = "top/" + std::to_string(chance() % 200);
      visit_each(directory, {list(directory)[chance() % 5]}, do_read_);
    }
  });
  EXPECT_LE(with, without * 1.1);
}

TEST_F(Prefetching, AttributesThatComeWithListingsAreLeftUntilARandomCallerFindsAPattern) {
  for (int number = 0; number < 200; ++number) put_files("top/" + std::to_string(number), 10);
  put_files("swept", 10);
  put_files("next", 10);
  faults_.set_round_trip(0s);
  const auto wander = [&] {
    std::mt19937 chance(2);
    for (int step = 0; step < 150; ++step) {
      const std::string directory = "top/" + std::to_string(chance() % 200);
      list(directory);
      wait_until_idle();
      visit_each(directory, {file_name(static_cast<int>(chance() % 10))}, do_read_);
    }
  };
  const auto [with, without] = requests_with_and_without(wander);
  EXPECT_LE(with, without * 1.1);

  options_.read_ahead = true;
  mount();
  wander();
  visit_each("swept", list("swept"), do_stat_);
  const Names names = list("next");
  wait_until_idle();
  faults_.reset_counts();
  visit_each("next", names, do_stat_);
  EXPECT_EQ(faults_.count(), 0);
}

TEST_F(Prefetching, PrefetchesStopWhenTheCallerLeavesItsPattern) {
  put_files_numbered_by_name_up_to("d", 1000, 1000);
  mount();
  Names names = list("d");
  visit_each("d", {names.begin(), names.begin() + 50}, do_read_);
  ASSERT_GT(counter("guesses.used"), 80);

  std::shuffle(names.begin() + 500, names.end(), std::mt19937(3));
  const uint64_t before = counter("guesses.made");
  visit_each("d", {names.begin() + 500, names.begin() + 700}, do_read_);
  EXPECT_LE(counter("guesses.made"), before + 10);
}

TEST_F(Prefetching, NoaheadFetchesOnlyWhatIsAskedFor) {
  put_tree();
  options_.read_ahead = false;
  faults_.set_round_trip(0s);
  mount();
  walk("top", false, do_read_);
  EXPECT_EQ(counter("guesses.made"), 0);
  EXPECT_EQ(counter("listings.misses"), 43);
  EXPECT_EQ(counter("contents.misses"), 216);
}

TEST_F(Prefetching, OpeningOneKnownNameListsNothing) {
  put_files("d", 100);
  mount();
  do_read_("d/" + file_name(42));
  wait_until_idle();
  EXPECT_EQ(faults_.count(SourceCall::kOpenDirectory), 0);
  EXPECT_EQ(counter("guesses.made"), 0);
}

TEST_F(Prefetching, ACacheThatIsTooSmallOrExpiredIsNoWorseThanAColdOne) {
  put_files("d", 4000);
  options_.memory_bytes = 256 * kKiB;
  mount();
  // As `ls -l` does it: a page of names, then their attributes.
  const auto list_long = [&] {
    const uint64_t misses = counter("attributes.misses");
    faults_.reset_counts();
    const Ino directory = ino("d");
    const std::unique_ptr<Listing> listing = must(fs().open_dir({}, directory));
    size_t seen = 0;
    std::vector<Listed> page = must(read_entries(*listing, kListingStart, 2));
    for (; !page.empty(); page = must(read_entries(*listing, page.back().position, 50))) {
      for (const Listed& entry : page) {
        if (entry.is_dots()) continue;
        fs().forget(must(fs().lookup({}, directory, entry.name)).ino, 1);
        wait_until_idle();
        ++seen;
      }
      EXPECT_LE(counter("cache.bytes"), options_.memory_bytes);
    }
    EXPECT_EQ(seen, 4000);
    EXPECT_LE(counter("attributes.misses") - misses, 10);
    return faults_.count();
  };
  // One request a file, and a few that vary with which thread comes first.
  constexpr int kMostRequests = 4080;
  EXPECT_LE(list_long(), kMostRequests) << "cold";
  EXPECT_LE(list_long(), kMostRequests) << "too small";
  expire();
  EXPECT_LE(list_long(), kMostRequests) << "expired";
}

}  // namespace
}  // namespace bigdir::test
