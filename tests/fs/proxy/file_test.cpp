#include <sys/file.h>

#include "base/unique_fd.h"
#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

constexpr LockOwner kFirstOwner{1};
constexpr LockOwner kSecondOwner{2};
constexpr RangeLock kTenBytes{LockType::kExclusive, 0, 10};

bool never_wait() { return false; }

class Files : public SlowSource {
 protected:
  // As another machine would.
  bool can_lock_on_source(const char* path) {
    wait_until_idle();
    const UniqueFd fd(::open(path, O_RDWR));
    struct flock range{.l_type = F_WRLCK};
    return fcntl(fd.get(), F_OFD_SETLK, &range) == 0 && flock(fd.get(), LOCK_EX | LOCK_NB) == 0;
  }
};

TEST_F(Files, CachedContentsAreOpenedReadAndClosedWithoutTheSource) {
  const std::string name = mount_with_cached_file();
  const std::unique_ptr<OpenFile> file = open(name, O_RDONLY);
  EXPECT_EQ(read_all(*file), "./" + name);
  must(file->flush(kFirstOwner));
  EXPECT_EQ(faults_.count(), 0);
}

TEST_F(Files, AFileOpenedOnCachedContentsSeesWritesEvenAfterItsUnlink) {
  const std::string name = mount_with_cached_file();
  const std::unique_ptr<OpenFile> reader = open(name, O_RDONLY);
  const std::unique_ptr<OpenFile> writer = open(name, O_WRONLY);
  const Ino file = ino(name);
  must(fs().unlink({}, kRootIno, name));
  must(writer->append("!"));
  EXPECT_EQ(read_all(*reader), "./" + name + "!");
  EXPECT_EQ(must(fs().get_attr(file)).links, 0);
}

TEST_F(Files, AFileOpenedOnCachedContentsOutlivesItsRemovalElsewhere) {
  const std::string name = mount_with_cached_file();
  const Ino file = ino(name);
  const std::unique_ptr<OpenFile> reader = open(name, O_RDONLY);
  std::filesystem::remove(name);
  expire();
  EXPECT_EQ(must(fs().get_attr(file)).size, name.size() + 2);
  EXPECT_EQ(read_all(*reader), "./" + name);
}

TEST_F(Files, AnAppendLandsAtTheTrueEnd) {
  put_file("log", "1");
  mount();
  for (const int flags : {O_WRONLY | O_APPEND, O_WRONLY}) {
    const std::unique_ptr<OpenFile> log = open("log", flags);
    std::ofstream("log", std::ios::app) << "2";
    must(log->append("3"));
  }
  EXPECT_EQ(on_source("log"), "12323");
}

TEST_F(Files, AWriteAtAnOffsetIsNotTurnedIntoAnAppend) {
  put_file("file", "abc");
  mount();
  must(open("file", O_RDWR | O_APPEND)->write(0, "A"));
  EXPECT_EQ(on_source("file"), "Abc");
}

TEST_F(Files, AWriterNeverSeesAnOldSizeOrOldContents) {
  const std::string name = mount_with_cached_file();
  put_file(name, "changed elsewhere");
  const std::unique_ptr<OpenFile> file = open(name, O_RDWR);
  EXPECT_EQ(file->page_policy(), PagePolicy::kDrop);
  EXPECT_EQ(read_all(*file), "changed elsewhere");
  put_file(name, "again");
  EXPECT_EQ(must(stat(name)).size, 5);
  EXPECT_EQ(must(stat(name)).lifetime.left, 0s);
}

TEST_F(Files, ANameThatLeadsElsewhereByNowIsLookedUpAgainBeforeAWrite) {
  put_file("a", "old");
  std::filesystem::create_hard_link("a", "b");
  put_file("new", "new");
  mount();
  const Ino old = ino("a");
  ASSERT_EQ(ino("b"), old);
  std::filesystem::rename("new", "a");
  EXPECT_EQ(fs().open({}, old, O_WRONLY).code(), ESTALE);
  must(open("a", O_WRONLY)->append("!"));
  EXPECT_EQ(on_source("a"), "new!");
  EXPECT_EQ(on_source("b"), "old");
}

TEST_F(Files, TheKernelKeepsItsPagesUntilAChangeOrStale) {
  put_file("file", "bytes");
  mount();
  const auto policy = [&] { return open("file", O_RDONLY)->page_policy(); };
  EXPECT_EQ(policy(), PagePolicy::kDrop);
  EXPECT_EQ(policy(), PagePolicy::kKeep);
  put_file("file", "other bytes");
  EXPECT_EQ(policy(), PagePolicy::kDrop);
  EXPECT_EQ(policy(), PagePolicy::kKeep);
  expire();
  EXPECT_EQ(policy(), PagePolicy::kDrop);
}

TEST_F(Files, AnOpenFileLosesItsPagesAfterAChangeThatKeepsSizeAndMtime) {
  put_file("file", "old");
  const auto mtime = std::filesystem::last_write_time("file");
  mount();
  fs().subscribe(&changes_);
  const Ino file = ino("file");
  const std::unique_ptr<OpenFile> reader = open("file", O_RDONLY);
  const auto drops_after_stale = [&] {
    expire();
    must(fs().get_attr(file));
    return std::exchange(changes_.contents, {}).size();
  };
  // The first may have been read in the same tick of the source's clock as a change.
  EXPECT_EQ(drops_after_stale(), 1);
  EXPECT_EQ(drops_after_stale(), 0);
  for (const Time before = must(stat("file")).ctime; must(stat("file")).ctime == before;) {
    put_file("file", "new");
    std::filesystem::last_write_time("file", mtime);
    expire();
  }
  EXPECT_THAT(changes_.contents, testing::ElementsAre(file));
}

TEST_F(Files, AFileWithoutANameCanBeGivenOne) {
  mount();
  list("");
  Result<CreatedFile> created = fs().create({.umask = 027}, {kRootIno}, {0666}, O_TMPFILE | O_RDWR);
  if (created.code() == EOPNOTSUPP) GTEST_SKIP() << "the host has no O_TMPFILE";
  must(created->file->write(0, "bytes"));
  EXPECT_EQ(must(fs().get_attr(created->attr.ino)).links, 0);
  EXPECT_EQ(list(""), Names{});
  const Attr linked = must(fs().link({}, created->attr.ino, {kRootIno, "named"}));
  EXPECT_EQ(linked.ino, created->attr.ino);
  EXPECT_EQ(linked.mode, S_IFREG | 0640);
  EXPECT_EQ(on_source("named"), "bytes");
  EXPECT_EQ(list(""), Names{"named"});
}

TEST_F(Files, TheSourceCopiesARangeItself) {
  put_file("from", "0123456789");
  put_file("to", "abc");
  mount();
  EXPECT_EQ(must(fs().copy_range({}, ino("from"), ino("to"), {7, 2, 100})), 3);
  EXPECT_EQ(faults_.count(SourceCall::kRead), 0);
  EXPECT_EQ(must(stat("to")).size, 5);
  EXPECT_EQ(read("to"), "ab789");
}

TEST_F(Files, ACopyOfCachedContentsDoesNotOpenTheirFile) {
  const std::string name = mount_with_cached_file();
  create("copy");
  faults_.fail(FaultInjector::only(SourceCall::kOpen, name), EIO);
  EXPECT_EQ(must(fs().copy_range({}, ino(name), ino("copy"), {2, 0, 100})), name.size());
  EXPECT_EQ(must(fs().copy_range({}, ino(name), ino("copy"), {100, 0, 100})), 0);
  EXPECT_EQ(on_source("copy"), name);
}

TEST_F(Files, AProgramCanBeRunAfterACloseAndStillBeWrittenAfterOneThatWasNotTheLast) {
  mount();
  const CreatedFile created = must(fs().create({}, {kRootIno, "program"}, {0755}, O_WRONLY));
  // A read lease, like running a file, takes that nobody has it open for writing.
  const auto has_writer = [&] {
    wait_until_idle();
    return fcntl(UniqueFd(::open("program", O_RDONLY)).get(), F_SETLEASE, F_RDLCK) != 0;
  };
  for (const char* part : {"one", "two"}) {
    must(created.file->append(part));
    EXPECT_TRUE(has_writer());
    must(created.file->flush(kFirstOwner));
    EXPECT_FALSE(has_writer());
  }
  must(fs().set_attr({}, created.attr.ino, {.mode = 0555}));
  EXPECT_TRUE(has_writer());
  must(created.file->append("!"));
  EXPECT_EQ(on_source("program"), "onetwo!");
}

TEST_F(Files, ErrorsOfWriteSyncAndCloseComeBackUnchanged) {
  put_file("file", "");
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_WRONLY);
  faults_.fail(FaultInjector::only(SourceCall::kWrite, "file"), ENOSPC);
  EXPECT_EQ(file->write(0, "x").code(), ENOSPC);
  faults_.fail(FaultInjector::only(SourceCall::kSync, "file"), EIO);
  EXPECT_EQ(file->sync(false).code(), EIO);
  faults_.fail(FaultInjector::only(SourceCall::kFlush, "file"), EDQUOT);
  EXPECT_EQ(file->flush(kFirstOwner).code(), EDQUOT);
}

TEST_F(Files, RangeLocksAreHeldOnTheSourceUntilTheirOwnerCloses) {
  put_file("file", "");
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_RDWR);
  must(file->lock_range(kFirstOwner, kTenBytes, never_wait));
  EXPECT_FALSE(can_lock_on_source("file"));
  EXPECT_EQ(file->lock_range(kSecondOwner, kTenBytes, never_wait).code(), EAGAIN);
  EXPECT_EQ(must(file->test_lock(kSecondOwner, {LockType::kShared})), kTenBytes);
  EXPECT_EQ(must(file->test_lock(kFirstOwner, kTenBytes)).type, LockType::kNone);

  must(file->flush(kSecondOwner));
  EXPECT_FALSE(can_lock_on_source("file"));
  must(open("file", O_RDONLY)->flush(kFirstOwner));
  EXPECT_TRUE(can_lock_on_source("file"));
}

TEST_F(Files, TruncatingAndLockingCostOneRequestEach) {
  put_file("file", "old");
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_RDWR | O_TRUNC);
  must(file->lock_range(kFirstOwner, kTenBytes, never_wait));
  EXPECT_EQ(on_source("file"), "");
  EXPECT_EQ(faults_.count(SourceCall::kOpen), 1);
  EXPECT_EQ(faults_.count(SourceCall::kChange), 0);
  EXPECT_EQ(faults_.count(SourceCall::kLock), 1);
}

TEST_F(Files, TruncatingSparesAFileThatTookTheName) {
  put_file("file", "old");
  put_file("new", "new");
  mount();
  const Ino old = ino("file");
  std::filesystem::rename("new", "file");
  EXPECT_EQ(fs().open({}, old, O_WRONLY | O_TRUNC).code(), ESTALE);
  EXPECT_EQ(on_source("file"), "new");
}

TEST_F(Files, AFirstLockDropsPagesAtOnceAndAFurtherOneBeforeTheNextRead) {
  put_file("file", "");
  mount();
  fs().subscribe(&changes_);
  const std::unique_ptr<OpenFile> file = open("file", O_RDWR);
  const auto drops_at = [&](LockType type, uint64_t start, uint64_t length) {
    must(file->lock_range(kFirstOwner, {type, start, length}, never_wait));
    return std::exchange(changes_.contents, {}).size();
  };
  EXPECT_EQ(drops_at(LockType::kShared, 0, 10), 1);
  EXPECT_EQ(drops_at(LockType::kNone, 0, 9), 0);
  EXPECT_EQ(drops_at(LockType::kExclusive, 20, 1), 0);
  must(fs().get_attr(ino("file")));
  EXPECT_EQ(std::exchange(changes_.contents, {}).size(), 1);
  EXPECT_EQ(drops_at(LockType::kNone, 0, 0), 0);
  EXPECT_EQ(drops_at(LockType::kShared, 0, 10), 1);
}

TEST_F(Files, LocksEndWithTheHandleThatTookThem) {
  put_file("file", "");
  mount();
  for (const bool whole_file : {true, false}) {
    std::unique_ptr<OpenFile> file = open("file", O_RDWR);
    must(whole_file ? file->lock_file(LockType::kShared, never_wait)
                    : file->lock_range(kFirstOwner, kTenBytes, never_wait));
    EXPECT_FALSE(can_lock_on_source("file"));
    file = nullptr;
    EXPECT_TRUE(can_lock_on_source("file"));
  }
}

TEST_F(Files, AWaiterGetsTheLockAndSeesWhatItsHolderWrote) {
  const std::string name = mount_with_cached_file();
  const std::unique_ptr<OpenFile> file = open(name, O_RDONLY);
  UniqueFd holder(::open(name.c_str(), O_RDONLY));
  ASSERT_EQ(flock(holder.get(), LOCK_EX), 0);
  put_file(name, "written under the lock");
  int refusals = 0;
  must(file->lock_file(LockType::kShared, [&] {
    if (++refusals == 3) holder = {};
    return true;
  }));
  EXPECT_EQ(refusals, 3);
  EXPECT_EQ(read_all(*file), "written under the lock");
}

}  // namespace
}  // namespace bigdir::test
