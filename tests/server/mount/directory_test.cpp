#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <csignal>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

// The FUSE adapter's half of a mounted directory: handles, locks, timeouts and invalidation.
class MountedDirectory : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    put_file("source/a", "first\n");
  }

  // A process that has the kernel waiting for a lock on mnt/a, once this returns.
  std::unique_ptr<Process> start_waiting_for_lock() {
    auto waiter = std::make_unique<Process>("exec flock mnt/a true");
    EXPECT_TRUE(waiter->enters_call(SYS_flock));
    return waiter;
  }
};

TEST_F(MountedDirectory, ChangesGoStraightToTheSourceAndLeaveNothingOpen) {
  mount("source");
  sh("mkdir mnt/d && echo a long version >mnt/d/b && echo new >mnt/d/b && mv mnt/a mnt/d/c");
  EXPECT_EQ(sh("cat source/d/b source/d/c && ls mnt"), "new\nfirst\nd\n");
  EXPECT_EQ(sh("stat -c %i mnt/d/b"), sh("stat -c %i source/d/b"));
  EXPECT_TRUE(eventually([&] { return mounted().stats().at("kernel.open_files") == 0; }));
}

TEST_F(MountedDirectory, AnAppendLandsAtTheTrueEnd) {
  mount("-o stale=1000 source");
  sh("cat mnt/a && echo second >>source/a && echo third >>mnt/a");
  EXPECT_EQ(sh("cat source/a"), "first\nsecond\nthird\n");
}

// Checking for set-id bits makes the proxy drop pages, one of which the write has locked.
TEST_F(MountedDirectory, AWriteWithoutPrivilegesToExpiredPagesCompletes) {
  REQUIRE_ROOT();
  mount("-o stale=1 source");
  Process writer(
      "exec setpriv --bounding-set -fsetid bash -c '{ sleep 2.2; echo -n F; } 1<>mnt/a'");
  const bool completed = eventually([&] { return !writer.running(); });
  if (!completed) ::umount2("mnt", MNT_FORCE);
  ASSERT_TRUE(completed);
  EXPECT_EQ(sh("cat source/a mnt/a"), "First\nFirst\n");
}

TEST_F(MountedDirectory, WithNoStalenessEveryChangeShowsAtOnce) {
  mount("-o stale=0 source");
  sh("cat mnt/a && test ! -e mnt/b && echo changed >source/a && echo made >source/b");
  EXPECT_EQ(sh("cat mnt/a mnt/b"), "changed\nmade\n");
}

TEST_F(MountedDirectory, ForgetShowsChangesMadeElsewhere) {
  put_file("source/d/old", "");
  mount("-o stale=1000 source");
  sh("ls -lR mnt && cat mnt/a && echo changed >source/a && mv source/d/old source/d/new");
  EXPECT_EQ(sh("stat -c %s mnt/a"), "6\n");
  EXPECT_EQ(sh("bigdir forget mnt/a && stat -c %s mnt/a && cat mnt/a"), "8\nchanged\n");
  sh("bigdir forget mnt/d/new && test -e mnt/d/new");
  sh("bigdir forget mnt && test ! -e mnt/d/old");
}

TEST_F(MountedDirectory, ForgetHasNothingToDoElsewhere) {
  mount("mem:");
  EXPECT_THAT(refusal("bigdir forget mnt"), testing::HasSubstr("nothing to forget"));
}

TEST_F(MountedDirectory, RangeLocksAreTakenOnTheSource) {
  mount("source");
  const UniqueFd inside = open_file("mnt/a", O_RDWR);
  const UniqueFd outside = open_file("source/a", O_RDWR);
  struct flock low = {.l_type = F_WRLCK, .l_start = 0, .l_len = 10};
  struct flock high = {.l_type = F_RDLCK, .l_start = 20, .l_len = 5};
  ASSERT_EQ(::fcntl(inside.get(), F_OFD_SETLK, &low), 0);
  EXPECT_EQ(errno_of(::fcntl(outside.get(), F_OFD_SETLK, &low)), EAGAIN);
  ASSERT_EQ(::fcntl(outside.get(), F_OFD_SETLK, &high), 0);
  struct flock rival = {.l_type = F_WRLCK};
  ASSERT_EQ(::fcntl(inside.get(), F_OFD_GETLK, &rival), 0);
  EXPECT_EQ(std::tuple(rival.l_type, rival.l_start, rival.l_len), std::tuple(F_RDLCK, 20, 5));
}

TEST_F(MountedDirectory, AWaitForALockEndsByASignalOrByTheLock) {
  mount("source");
  const UniqueFd holder = open_file("source/a", O_RDONLY);
  ASSERT_EQ(::flock(holder.get(), LOCK_EX), 0);
  const std::unique_ptr<Process> impatient = start_waiting_for_lock();
  const std::unique_ptr<Process> patient = start_waiting_for_lock();
  impatient->signal(SIGTERM);
  EXPECT_EQ(impatient->wait().code, 128 + SIGTERM);
  ASSERT_EQ(::flock(holder.get(), LOCK_UN), 0);
  EXPECT_EQ(patient->wait().code, 0);
}

TEST_F(MountedDirectory, AWaitForALockDoesNotKeepTheServerFromStopping) {
  Mounted server("-o linger=0.1 source", "mnt");
  const UniqueFd holder = open_file("source/a", O_RDONLY);
  ASSERT_EQ(::flock(holder.get(), LOCK_EX), 0);
  const std::unique_ptr<Process> waiter = start_waiting_for_lock();
  server.server().signal(SIGTERM);
  server.expect_clean_exit();
  EXPECT_NE(waiter->wait().code, 0);
}

TEST_F(MountedDirectory, AMountpointInsideTheSourceIsRefused) {
  EXPECT_THAT(refusal("bigdir mount . mnt"), testing::HasSubstr("inside"));
}

}  // namespace
}  // namespace bigdir::test
