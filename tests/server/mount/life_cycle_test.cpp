#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "server/control/socket.h"
#include "server/mount/support/mount_test.h"
#include "server/mountpoint.h"

extern "C" [[gnu::weak]] void __tsan_init();

namespace bigdir::test {
namespace {

// ThreadSanitizer adds a thread that never rests.
const int kSanitizerThreads = &__tsan_init != nullptr ? 1 : 0;

class LifeCycle : public MountTest {
 protected:
  void expect_volume_holds(const std::string& name, const std::string& contents) {
    mount("data.bigdir");
    EXPECT_TRUE(must(read_text_file("mnt/" + name)) == contents);
  }

  void expect_ended_cleanly() {
    mounted().expect_clean_exit();
    forget_mount();
    EXPECT_FALSE(is_mounted("mnt"));
  }
};

TEST_P(EveryStore, ADaemonIsReadyWhenMountReturnsAndGoneAfterUmount) {
  // The pipe shows that the daemon keeps none of its caller's descriptors.
  EXPECT_EQ(sh("bigdir mount --create " + GetParam() + " mnt 2>&1 7>&1 | cat"), "");
  ASSERT_TRUE(is_mounted("mnt"));
  EXPECT_EQ(sh("echo hello >mnt/a && cat mnt/a && bigdir umount mnt/ 2>&1"), "hello\n");
  EXPECT_FALSE(is_mounted("mnt"));
}

TEST_F(LifeCycle, TheMountTableShowsTheSourceAndSafeDefaults) {
  mount("--create 'odd, name\\.bigdir'");
  EXPECT_EQ(sh("findmnt -no SOURCE,FSTYPE mnt"),
            scratch_.path() + "/odd, name\\.bigdir fuse.bigdir\n");
  EXPECT_TRUE(sh("findmnt -no OPTIONS mnt").starts_with("rw,nosuid,nodev"));
}

TEST_F(LifeCycle, TheOptionsOfMount8ReachTheKernel) {
  mount("-o defaults,nofail,x-systemd.automount -o ro,noexec,noatime mem:");
  EXPECT_EQ(sh("findmnt -no VFS-OPTIONS mnt"), "ro,nosuid,nodev,noexec,noatime\n");
}

TEST_F(LifeCycle, MemoryIsGoneAfterUnmounting) {
  mount("mem:");
  put_file("mnt/a", "x");
  unmount();
  mount("mem:");
  EXPECT_EQ(sh("ls -A mnt"), "");
}

TEST_F(LifeCycle, AVolumeCanBeCopiedAsSoonAsUmountReturns) {
  sh("bigdir create first.bigdir && bigdir mount first.bigdir mnt && echo kept >mnt/a && "
     "bigdir umount mnt && cp first.bigdir data.bigdir");
  expect_volume_holds("a", "kept\n");
}

TEST_F(LifeCycle, AMountRightAfterAPlainUnmountWaitsForTheOldServer) {
  EXPECT_EQ(sh(R"(
    for round in 1 2 3 4 5; do
      bigdir mount --create data.bigdir mnt
      head -c 2M /dev/urandom >mnt/filler
      echo -n $round >>mnt/log
      if ((EUID == 0 && round % 2)); then umount mnt; else fusermount3 -u mnt; fi
    done)"),
            "");
  expect_volume_holds("log", "12345");
}

TEST_F(LifeCycle, EachStopSignalUnmountsAndKeepsEverything) {
  for (const int number : {SIGTERM, SIGINT}) {
    mount("--create -o quiet=0 data.bigdir");
    sh("echo -n x >>mnt/log");
    mounted().server().signal(number);
    expect_ended_cleanly();
  }
  expect_volume_holds("log", "xx");
}

TEST_F(LifeCycle, AfterSigtermACheckpointStillLandsInTheVolume) {
  mount("--create -o quiet=1 data.bigdir");
  mounted().server().signal(SIGTERM);
  sh("sleep 0.1; echo saved >mnt/a");
  expect_ended_cleanly();
  expect_volume_holds("a", "saved\n");
}

TEST_F(LifeCycle, AMountInUseOutlastsOneSigtermButNotTwo) {
  mount("-o quiet=0,linger=1000 mem:");
  const UniqueFd file = open_file("mnt/open", O_CREAT | O_WRONLY);
  mounted().server().deliver(SIGTERM);
  sh("sleep 0.2; test -e mnt/open");
  mounted().server().signal(SIGTERM);
  expect_ended_cleanly();
}

TEST_F(LifeCycle, SigtermWritesBackPagesThatAreStillMapped) {
  constexpr size_t kBytes = 3 << 20;
  mount("--create -o linger=0.1 data.bigdir");
  const UniqueFd file = open_file("mnt/mapped", O_CREAT | O_RDWR);
  ASSERT_EQ(::ftruncate(file.get(), kBytes), 0);
  void* pages = ::mmap(nullptr, kBytes, PROT_WRITE, MAP_SHARED, file.get(), 0);
  ASSERT_NE(pages, MAP_FAILED);
  std::memset(pages, 'm', kBytes);
  mounted().server().signal(SIGTERM);
  expect_ended_cleanly();
  ::munmap(pages, kBytes);
  expect_volume_holds("mapped", std::string(kBytes, 'm'));
}

TEST_F(LifeCycle, SigtermWritesBackWhatTheKernelBuffered) {
  mount("--create -o writeback,linger=0 data.bigdir");
  const UniqueFd file = open_file("mnt/open", O_CREAT | O_WRONLY);
  ASSERT_EQ(::write(file.get(), "gathered", 8), 8);
  mounted().server().signal(SIGTERM);
  expect_ended_cleanly();
  expect_volume_holds("open", "gathered");
}

TEST_F(LifeCycle, SigtermLeavesAloneWhatWasMountedThereSince) {
  Mounted old("-o quiet=0,linger=0.1 mem:", "mnt");
  const UniqueFd keeps_it_alive = open_file("mnt", O_RDONLY);
  sh("fusermount3 -uz mnt");
  mount("mem:");
  old.server().signal(SIGTERM);
  old.expect_clean_exit();
  EXPECT_TRUE(is_mounted("mnt"));
}

TEST_F(LifeCycle, AKilledServerKeepsWhatWasSynced) {
  mount("--create data.bigdir");
  sh("echo synced >mnt/a && sync mnt/a");
  mounted().server().signal(SIGKILL);
  mounted().server().wait();
  forget_mount();
  EXPECT_EQ(sh("bigdir umount mnt 2>&1"), "bigdir: mnt: removed a mount whose server had died\n");
  expect_volume_holds("a", "synced\n");
}

TEST_F(LifeCycle, AServerOfAnotherVersionIsNamedAndCanBeUnmounted) {
  REQUIRE_ROOT();
  mount("--create data.bigdir");
  sh("echo kept >mnt/a");
  const std::string device = must(server::find_bigdir_mount("mnt")).mount.device;
  // In a network namespace of its own, the verb finds this greeting in place of the server's.
  const auto run_with_old_greeting = [&](const std::string& script) {
    return Process([&] {
             CHECK(::unshare(CLONE_NEWNET) == 0);
             const UniqueFd listener = must(ControlSocket::listen(device));
             Process verb(script);
             pollfd knock{.fd = listener.get(), .events = POLLIN};
             CHECK(::poll(&knock, 1, 60'000) == 1);
             const UniqueFd connection(::accept(listener.get(), nullptr, nullptr));
             CHECK(::write(connection.get(), "outcome", 8) == 8);
             return verb.wait().code;
           })
        .wait()
        .code;
  };
  EXPECT_EQ(run_with_old_greeting("bigdir stats mnt 2>said"), 1);
  EXPECT_EQ(run_with_old_greeting("bigdir umount mnt 2>>said"), 1);
  EXPECT_EQ(must(read_text_file("said")),
            "bigdir: mnt: its server is another version of bigdir\n"
            "bigdir: mnt: unmounted, but not known to be stored: its server is another version of "
            "bigdir\n");
  expect_ended_cleanly();
  expect_volume_holds("a", "kept\n");
}

TEST_F(LifeCycle, DirsyncMakesNamesDurableAtOnce) {
  mount("--create -o dirsync data.bigdir");
  std::filesystem::create_directory("mnt/made");
  mounted().server().signal(SIGKILL);
  mounted().server().wait();
  forget_mount();
  sh("bigdir umount mnt");
  mount("data.bigdir");
  EXPECT_EQ(sh("ls mnt"), "made\n");
}

TEST_F(LifeCycle, DirsyncCoversNewFilesInAMountedDirectory) {
  Mounted source("mem:", "source");
  mount("-o dirsync source");
  open_file("mnt/made", O_WRONLY | O_CREAT);
  EXPECT_TRUE(eventually([&] { return source.stats()["op.fsyncdir.count"] == 1; }));
  unmount();
  source.unmount();
}

TEST_F(LifeCycle, ReadersShareAVolumeAndChangeNothing) {
  sh("bigdir mount --create data.bigdir mnt && echo shared >mnt/a && bigdir umount mnt");
  const std::string before = must(read_text_file("data.bigdir"));
  mount("-o ro data.bigdir");
  Mounted second("-o ro data.bigdir", "second");
  EXPECT_EQ(sh("cat mnt/a second/a"), "shared\nshared\n");
  EXPECT_EQ(errno_of(::mkdir("mnt/new", 0755)), EROFS);
  second.unmount();
  unmount();
  EXPECT_TRUE(must(read_text_file("data.bigdir")) == before);
}

TEST_F(LifeCycle, UmountSaysWhenTheFilesystemLivesOnElsewhere) {
  REQUIRE_ROOT();
  mount("mem:");
  sh("mkdir bound && mount --bind mnt bound");
  EXPECT_NE(refusal("bigdir umount bound").find("still mounted elsewhere"), std::string::npos);
}

TEST_F(LifeCycle, EverythingWorksWithoutRoot) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  sh("mkdir home home/mnt && chown -R 65534:65534 home");
  EXPECT_EQ(sh("cd home && " + nobody + R"(bash -euc '
    bigdir mount --create data.bigdir mnt
    echo mine >mnt/a
    bigdir umount mnt
    bigdir mount -o quiet=0 data.bigdir mnt
    stat -c "%u %g" mnt mnt/a
    cat mnt/a
    (exec 3<mnt/a; bigdir umount mnt 2>&1 || true)
    kill $(bigdir stats mnt --json | sed -n "s/.*server.pid\": \([0-9]*\).*/\1/p")')"),
            "65534 65534\n65534 65534\nmine\n"
            "bigdir: mnt: busy: a program still has a file or its directory in it\n");
  EXPECT_TRUE(eventually([] { return !is_mounted("home/mnt"); }));
  // Root cannot look into another user's mount, but can end it.
  sh(nobody + "bigdir mount home/data.bigdir home/mnt && bigdir umount home/mnt");
}

TEST_P(EveryStore, AnIdleServerNeverRuns) {
  mount_with();
  sh("mkdir mnt/d && touch mnt/d/{1..100} && ls -l mnt/d && sync mnt");
  const auto run_times = [&] {
    return sh("cat /proc/" + std::to_string(mounted().server().pid()) + "/task/*/schedstat");
  };
  const auto rests = [&] {
    const std::string before = run_times();
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    const std::string after = run_times();
    const auto has_run = [&](std::string_view thread) {
      return before.find(thread) == before.npos;
    };
    return std::ranges::count_if(split(after, '\n'), has_run) <= kSanitizerThreads;
  };
  EXPECT_TRUE(eventually(rests));
}

}  // namespace
}  // namespace bigdir::test
