#include <future>

#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

class Coherence : public SlowSource {
 protected:
  // Reads the first files of the root, so that the next are fetched ahead. Returns all names.
  Names start_reading(int files) {
    Names names = list("");
    for (int index = 0; index < files; ++index) {
      read(names[index]);
      wait_until_idle();
    }
    return names;
  }
};

TEST_F(Coherence, ASecondPassAsksNothing) {
  put_files("d", 20);
  mount();
  for (int pass = 0; pass < 2; ++pass) {
    wait_until_idle();
    faults_.reset_counts();
    for (const std::string& name : list("d")) must(stat("d/" + name));
  }
  EXPECT_EQ(faults_.count(), 0);
}

TEST_F(Coherence, ADirectoryThatIsCachedWholeAnswersFailedLookups) {
  put_files("d", 20);
  mount();
  list("d");
  const Ino made = must(fs().make({}, {kRootIno, "made"}, {S_IFDIR | 0755})).ino;
  wait_until_idle();
  faults_.reset_counts();
  EXPECT_EQ(stat("d/absent").code(), ENOENT);
  EXPECT_EQ(fs().lookup({}, made, "absent").code(), ENOENT);
  EXPECT_EQ(faults_.count(), 0);
}

TEST_F(Coherence, SnapshotsThatTheSourceDoesNotListAreFoundAndStayUnlisted) {
  for (const std::string name : {".snapshot", ".snap", ".zfs"}) {
    const std::string directory = "d" + name;
    put_file(directory + "/file", "new");
    put_file(directory + "/" + name + "/file", "old");
    faults_.hide_name(name);
    mount();
    ASSERT_THAT(list(directory), ElementsAre("file"));
    EXPECT_EQ(read(directory + "/" + name + "/file"), "old");
    EXPECT_THAT(list(directory), ElementsAre("file"));
  }
}

// The injected errors are those that anybody but root gets.
TEST_F(Coherence, AListingDoesNotAnswerWhereTheSourceWouldRefuse) {
  mount();
  const Ino readable = must(fs().make({}, {kRootIno, "readable"}, {S_IFDIR | 0400})).ino;
  const Ino closed = must(fs().make({}, {kRootIno, "closed"}, {S_IFDIR | 0300})).ino;
  EXPECT_THAT(list("readable"), IsEmpty());
  faults_.fail(FaultInjector::only(SourceCall::kStat, "readable/absent"), EACCES);
  EXPECT_EQ(fs().lookup({}, readable, "absent").code(), EACCES);
  faults_.fail(FaultInjector::only(SourceCall::kOpenDirectory, "closed"), EACCES);
  EXPECT_EQ(fs().open_dir({}, closed).code(), EACCES);
}

TEST_F(Coherence, OwnChangesToWhatWasFetchedAheadShowAtOnce) {
  put_files(".", 30);
  mount();
  const Names names = start_reading(10);
  ASSERT_GE(counter("guesses.made"), 40);
  create("new", "12345");
  must(fs().unlink({}, kRootIno, names[11]));
  rename(names[12], "moved");
  rename(names[13], names[14]);
  must(open(names[15], O_WRONLY)->append("more"));

  EXPECT_EQ(must(stat("new")).size, 5);
  for (const int gone : {11, 12, 13}) EXPECT_EQ(stat(names[gone]).code(), ENOENT);
  EXPECT_EQ(read("moved"), "./" + names[12]);
  EXPECT_EQ(read(names[14]), "./" + names[13]);
  EXPECT_EQ(read(names[15]), "./" + names[15] + "more");
  EXPECT_EQ(must(stat(names[15])).size, names[15].size() + 6);
  Names expected;
  for (const auto& entry : std::filesystem::directory_iterator(".")) {
    expected.push_back(entry.path().filename());
  }
  EXPECT_THAT(list(""), testing::UnorderedElementsAreArray(expected));
}

TEST_F(Coherence, ASlowPrefetchDoesNotUndoALaterChange) {
  using Mutation = std::function<void(const std::string&)>;
  const Mutation unlink = [&](const std::string& name) { must(fs().unlink({}, kRootIno, name)); };
  const Mutation move = [&](const std::string& name) { rename(name, "moved"); };
  const Mutation replace = [&](const std::string& name) {
    create("new", "new");
    rename("new", name);
  };
  const Mutation write = [&](const std::string& name) { must(open(name, O_WRONLY)->append("!")); };
  for (const SourceCall slow : {SourceCall::kStat, SourceCall::kRead}) {
    for (const Mutation& change : {unlink, move, replace, write}) {
      put_files(".", 12);
      mount();
      const Names names = start_reading(2);
      const std::string& name = names[7];
      faults_.block(FaultInjector::only(slow, name), FaultInjector::When::kAfterCall, 1);
      must(stat(names[2]));
      if (slow == SourceCall::kRead) read(names[2]);
      ASSERT_TRUE(faults_.await_blocked(1));
      change(name);
      faults_.heal();
      wait_until_idle();

      ASSERT_EQ(stat(name).ok(), std::filesystem::exists(name));
      if (!std::filesystem::exists(name)) continue;
      EXPECT_EQ(must(stat(name)).size, on_source(name).size());
      EXPECT_EQ(read(name), on_source(name));
    }
  }
}

TEST_F(Coherence, ASlowStatDoesNotUndoALaterWrite) {
  put_file("file", "old");
  mount();
  const Ino file = ino("file");
  expire();
  faults_.block(FaultInjector::only(SourceCall::kStat, "file"), FaultInjector::When::kAfterCall, 1);
  std::future<Attr> slow = std::async([&] { return must(fs().get_attr(file)); });
  ASSERT_TRUE(faults_.await_blocked(1));
  must(must(fs().open({}, file, O_WRONLY))->append("er"));
  faults_.heal();
  EXPECT_EQ(slow.get().lifetime.left, 0s);
  EXPECT_EQ(must(fs().get_attr(file)).size, 5);
}

TEST_F(Coherence, ASlowListingDoesNotUndoLaterChanges) {
  for (const char* name : {"kept", "removed", "replaced", "mover"}) put_file(name, name);
  mount();
  faults_.block(FaultInjector::only(SourceCall::kReadDirectory, ""),
                FaultInjector::When::kAfterCall, 1);
  std::future<Names> slow = std::async([&] { return list(""); });
  ASSERT_TRUE(faults_.await_blocked(1));
  must(fs().unlink({}, kRootIno, "removed"));
  rename("mover", "replaced");
  create("new");
  faults_.heal();
  EXPECT_THAT(slow.get(), UnorderedElementsAre("kept", "replaced"));
  EXPECT_THAT(list(""), UnorderedElementsAre("kept", "replaced", "new"));
}

TEST_F(Coherence, OtherMachinesChangesShowOnceStaleHasPassed) {
  put_files(".", 12);
  options_.close_to_open = false;
  mount();
  const Names names = start_reading(12);
  put_file("new", "");
  put_file(names[10], "rewritten");
  std::filesystem::remove(names[11]);

  clock_.sleep(kStale - 1s);
  EXPECT_EQ(stat("new").code(), ENOENT);
  EXPECT_EQ(read(names[10]), "./" + names[10]);
  EXPECT_THAT(list(""), Contains(names[11]));

  clock_.sleep(1s);
  EXPECT_EQ(stat("new").code(), 0);
  EXPECT_EQ(read(names[10]), "rewritten");
  EXPECT_EQ(stat(names[11]).code(), ENOENT);
  EXPECT_THAT(list(""), Not(Contains(names[11])));
}

TEST_F(Coherence, AnOpenGivesBytesThatAreAtMostASecondOld) {
  put_files(".", 12);
  mount();
  const Names names = start_reading(6);
  for (const int index : {0, 10}) put_file(names[index], "rewritten");
  clock_.sleep(1s);
  for (const int index : {0, 10}) EXPECT_EQ(read(names[index]), "rewritten");
}

TEST_F(Coherence, BytesThatWereReadStayReadWhileTheirAttributesStay) {
  put_file("file", "bytes");
  mount();
  must(stat("file"));
  clock_.sleep(2s);
  read("file");
  faults_.reset_counts();
  EXPECT_EQ(read("file"), "bytes");
  EXPECT_EQ(faults_.count(), 0);
  expire();
  EXPECT_EQ(read("file"), "bytes");
  EXPECT_EQ(faults_.count(SourceCall::kOpen), 1);
  EXPECT_EQ(faults_.count(SourceCall::kRead), 0);
}

// A second change in the same tick of the source's clock would leave the same attributes.
TEST_F(Coherence, BytesThatWereReadJustAfterAChangeAreReadAgain) {
  put_file("file", "bytes");
  mount();
  for (const int reads : {1, 2, 2}) {
    EXPECT_EQ(read("file"), "bytes");
    EXPECT_EQ(faults_.count(SourceCall::kRead), reads);
    clock_.sleep(2s);
  }
}

TEST_F(Coherence, ANameThatIsListedCanBeLookedUpThoughItWasAbsentBefore) {
  mount();
  ASSERT_EQ(stat("new").code(), ENOENT);
  put_file("new", "");
  ASSERT_THAT(list(""), ElementsAre("new"));
  EXPECT_EQ(stat("new").code(), 0);
}

TEST_F(Coherence, TheKernelGetsOnlyWhatIsLeftOfStale) {
  put_file("file", "");
  mount();
  must(stat("file"));
  clock_.sleep(kStale - 10s);
  const Duration left = must(stat("file")).lifetime.left;
  EXPECT_LT(left, 10s);
  EXPECT_GT(left, 9s);
}

TEST_F(Coherence, StaleZeroAsksEveryTime) {
  options_.stale = 0s;
  mount();
  EXPECT_EQ(stat("file").code(), ENOENT);
  EXPECT_THAT(list(""), IsEmpty());
  for (const char* contents : {"one", "two"}) {
    put_file("file", contents);
    EXPECT_THAT(list(""), ElementsAre("file"));
    EXPECT_EQ(read("file"), contents);
    EXPECT_EQ(must(stat("file")).lifetime.left, 0s);
    EXPECT_EQ(open("file", O_RDONLY)->page_policy(), PagePolicy::kDrop);
  }
}

TEST_F(Coherence, ANewTimeOnADirectoryEndsItsOldListing) {
  put_file("d/old", "");
  std::filesystem::last_write_time("d", {});
  mount();
  const Ino directory = ino("d");
  clock_.sleep(kStale / 2);
  list("d");
  put_file("d/new", "");
  clock_.sleep(kStale / 2);
  must(fs().get_attr(directory));
  EXPECT_THAT(list("d"), UnorderedElementsAre("old", "new"));
}

TEST_F(Coherence, AChangeThroughOneHardLinkShowsThroughTheOther) {
  put_file("a", "old");
  std::filesystem::create_hard_link("a", "b");
  mount();
  ASSERT_EQ(must(stat("b")).size, 3);
  must(open("a", O_WRONLY)->append("er"));
  EXPECT_EQ(must(stat("b")).size, 5);
}

TEST_F(Coherence, InodeNumbersAreTheSourcesOwn) {
  put_file("file", "");
  mount();
  struct stat own{};
  ASSERT_EQ(::stat("file", &own), 0);
  EXPECT_EQ(raw(must(stat("file")).shown_ino()), own.st_ino);
}

TEST_F(Coherence, ForgettingAPathDropsWhatIsBelowItAndNothingElse) {
  put_file("d/sub/file", "old");
  put_file("other", "old");
  mount();
  fs().subscribe(&changes_);
  list("d/sub");
  const Ino file = ino("d/sub/file");
  must(stat("other"));
  for (const char* path : {"d/sub/file", "d/sub/new", "other"}) put_file(path, "longer");

  fs().drop_cached("d");
  EXPECT_THAT(changes_.expired, UnorderedElementsAre("d", "sub", "file"));
  EXPECT_THAT(changes_.contents, Contains(file));
  EXPECT_EQ(must(stat("d/sub/file")).size, 6);
  EXPECT_THAT(list("d/sub"), UnorderedElementsAre("file", "new"));
  EXPECT_EQ(must(stat("other")).size, 3);
}

TEST_F(Coherence, ForgettingAPathThatSeemedAbsentFindsIt) {
  mount();
  EXPECT_EQ(stat("asked").code(), ENOENT);
  list("");
  for (const std::string directory : {"asked", "never-asked"}) {
    put_file(directory + "/file", "");
    ASSERT_EQ(stat(directory).code(), ENOENT);
    fs().drop_cached(directory + "/file");
    EXPECT_EQ(stat(directory + "/file").code(), 0);
    list("");
  }
}

TEST_F(Coherence, TheBudgetHoldsByHavingTheKernelLetGo) {
  put_files(".", 1500);
  options_.memory_bytes = 256 * kKiB;
  options_.read_ahead = false;
  mount();
  fs().subscribe(&changes_);
  std::map<std::string, Ino> held;
  for (int number = 0; number < 1500; ++number) {
    held[file_name(number)] = ino(file_name(number));
    wait_until_idle();
    for (const std::string& name : std::exchange(changes_.released, {}))
      fs().forget(held.at(name), 1);
    ASSERT_LE(counter("cache.bytes"), options_.memory_bytes);
  }
  EXPECT_GT(counter("cache.inodes"), 200);
}

TEST_F(Coherence, CachedFilesKeepNoDescriptors) {
  put_files(".", 100);
  mount();
  const int before = open_descriptors();
  start_reading(100);
  ASSERT_GT(counter("contents.hits"), 90);
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace bigdir::test
