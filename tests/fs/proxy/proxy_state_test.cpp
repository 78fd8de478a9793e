#include <future>
#include <thread>

#include "base/interrupt.h"
#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

class Hangs : public SlowSource {
 protected:
  Hangs() { options_.timeout = 500ms; }

  void hang(int times = INT32_MAX) {
    faults_.block(FaultInjector::any(), FaultInjector::When::kBeforeCall, times);
  }
};

TEST_F(Hangs, AHungSourceGivesErrorsAndServiceResumesWhenItReturns) {
  put_file("cached", "");
  put_file("d/file", "contents");
  mount();
  must(stat("cached"));
  hang();
  std::future<int> listing = std::async([&] { return fs().open_dir({}, kRootIno).code(); });
  EXPECT_EQ(stat("d").code(), ETIMEDOUT);
  EXPECT_EQ(listing.get(), ETIMEDOUT);
  EXPECT_EQ(stat("cached").code(), 0);
  EXPECT_EQ(counter("source.timeouts"), 2);
  faults_.heal();
  EXPECT_EQ(read("d/file"), "contents");
}

TEST_F(Hangs, ClosingDoesNotWaitForAHungSource) {
  put_file("file", "");
  mount();
  hang();
  EXPECT_EQ(stat("file").code(), ETIMEDOUT);
  EXPECT_EQ(fs().close().code(), 0);
}

TEST_F(Hangs, AChangeThatLandsLateStillShows) {
  mount();
  list("");
  hang();
  EXPECT_EQ(fs().make({}, {kRootIno, "late"}, {S_IFREG | 0644}).code(), ETIMEDOUT);
  faults_.heal();
  wait_until_idle();
  EXPECT_EQ(list(""), Names{"late"});
}

TEST_F(Hangs, AWriteThatLandsLateCannotOvertakeALaterOne) {
  put_file("file", "");
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_WRONLY);
  hang(2);
  EXPECT_EQ(file->write(0, "first").code(), ETIMEDOUT);
  EXPECT_EQ(file->write(0, "later").code(), ETIMEDOUT);
  faults_.heal();
  wait_until_idle();
  must(file->write(0, "final"));
  EXPECT_EQ(on_source("file"), "final");
}

TEST_F(Hangs, ALongSyncIsWaitedForWhileTheSourceIsAlive) {
  put_file("file", "");
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_WRONLY);
  hang(1);
  std::future<int> synced = std::async([&] { return file->sync(false).code(); });
  while (faults_.count(SourceCall::kUsage) < 2 &&
         synced.wait_for(10ms) != std::future_status::ready) {
  }
  faults_.heal();
  EXPECT_EQ(synced.get(), 0);
}

TEST_F(Hangs, AnInterruptEndsTheWait) {
  put_file("file", "");
  options_.timeout = 1h;
  mount();
  const std::unique_ptr<OpenFile> file = open("file", O_WRONLY);
  hang();
  // The interrupt waits until the request has reached the source, however slow its thread is.
  int in_source = 1;
  const InterruptScope scope([&] {
    EXPECT_TRUE(faults_.await_blocked(in_source));
    return Error(EINTR);
  });
  EXPECT_EQ(stat("other").code(), EINTR);
  // EINTR invites a retry, which would do harm after a change that is in progress.
  ++in_source;
  EXPECT_EQ(fs().make({}, {kRootIno, "new"}, {S_IFDIR | 0755}).code(), ETIMEDOUT);
  ++in_source;
  EXPECT_EQ(file->append("under way").code(), ETIMEDOUT);
  EXPECT_EQ(file->append("in the queue").code(), EINTR);
  EXPECT_EQ(counter("source.timeouts"), 0);
}

TEST_F(Hangs, PrefetchesThatNeverReturnDoNotHoldUpANewSource) {
  put_files("source", 12);
  const auto served = must(proxy::ProxyFilesystem::connect("source", options_, faults_, clock_));
  const auto read_name = [&](const std::string& name) -> Result<std::string> {
    return read_file(*served, TRY(served->lookup({}, kRootIno, name)).ino, 0, 100);
  };
  const Names names = must(names_in(*served, kRootIno));
  const Names ahead(names.begin() + 4, names.begin() + 8);
  faults_.block(
      [&](SourceCall call, std::string_view path) {
        return call == SourceCall::kRead && std::ranges::count(ahead, path) > 0;
      },
      FaultInjector::When::kBeforeCall, 4);
  for (int index = 0; index < 4; ++index) must(read_name(names[index]));
  ASSERT_TRUE(faults_.await_blocked(4));

  // The same files, as a network filesystem has them when it is mounted again.
  std::filesystem::rename("source", "old");
  std::filesystem::copy(
      "old", "source",
      std::filesystem::copy_options::recursive | std::filesystem::copy_options::create_hard_links);
  std::filesystem::remove_all("old");
  EXPECT_EQ(served->unlink({}, kRootIno, names[0]).code(), 0);
  for (const std::string& name : ahead) EXPECT_EQ(must(read_name(name)), "source/" + name);
  faults_.heal();
  EXPECT_TRUE(becomes_idle(served->state()));
}

using PathLocking = SlowSource;

TEST_F(PathLocking, ARequestFollowsItsDirectoryThroughRenames) {
  put_file("a/file", "contents");
  options_.stale = 0s;
  mount();
  const Ino directory = ino("a");
  std::jthread mover([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      rename("a", "b");
      rename("b", "a");
    }
  });
  for (int round = 0; round < 300; ++round) {
    const Ino file = must(fs().lookup({}, directory, "file")).ino;
    ASSERT_EQ(read_all(*must(fs().open({}, file, O_RDONLY))), "contents");
  }
}

TEST_F(PathLocking, ChangesThatRaceWithWalksLeaveTheCacheTrue) {
  for (int number = 0; number < 8; ++number) put_files("d" + std::to_string(number), 20);
  options_.memory_bytes = 256 * kKiB;
  mount();
  std::vector<Ino> directories;
  for (const std::string& name : list("")) directories.push_back(ino(name));
  {
    std::jthread walker([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        fs().drop_cached("");
        list("");
        for (const Ino directory : directories) {
          for (const std::string& name : must(names_in(fs(), directory))) {
            const Result<Attr> file = fs().lookup({}, directory, name);
            if (!file.ok()) continue;
            (void)read_file(fs(), file->ino, 0, 100);
            fs().forget(file->ino, 1);
          }
        }
      }
    });
    for (uint32_t round = 0; round < 1500; ++round) {
      const auto pick = [&](size_t choices) { return clock_.random() % choices; };
      const Ino from = directories[pick(8)];
      const std::string name = file_name(static_cast<int>(pick(24)));
      const Result<CreatedFile> created = fs().create({}, {from, name}, {0644}, O_WRONLY);
      must(created->file->append("+"));
      EXPECT_EQ(must(fs().lookup({}, from, name)).size, must(created->file->seek(0, Seek::kHole)));
      if (round % 3 == 0) continue;
      must(round % 3 == 1 ? fs().unlink({}, from, name)
                          : fs().rename({}, {from, name, directories[pick(8)], "moved"}));
      EXPECT_EQ(fs().lookup({}, from, name).code(), ENOENT);
    }
  }
  for (const std::string& directory : list("")) {
    const Names names = list(directory);
    EXPECT_EQ(names.size(), std::distance(std::filesystem::directory_iterator(directory), {}));
    for (const std::string& name : names) {
      const std::string path = directory + "/" + name;
      EXPECT_EQ(read(path), on_source(path));
      EXPECT_EQ(must(stat(path)).size, on_source(path).size());
    }
  }
}

}  // namespace
}  // namespace bigdir::test
