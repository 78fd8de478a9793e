#include <gmock/gmock.h>

#include <csignal>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

class Monitoring : public MountTest {
 protected:
  // The mode, the health and the exit code.
  static std::string status() {
    return sh(
        "{ bigdir status mnt && echo 0 || echo $?; } | sed '1d;s/.* \\(r[ow]\\)/\\1/' | xargs");
  }
};

TEST_F(Monitoring, StatusListsAMountAndNoticesItsDeath) {
  mount("--create v.bigdir");
  EXPECT_EQ(status(), "rw ok 0\n");
  EXPECT_THAT(sh("bigdir status --json mnt"),
              testing::EndsWith("/v.bigdir\",\"read_only\":false,\"health\":\"ok\"}\n"));
  // Other mounts of this machine are left alone.
  sh("[[ $(grep -c ' fuse.bigdir ' /proc/self/mounts) != 1 ]] ||"
     "cmp <(bigdir status) <(bigdir status mnt)");
  mounted().server().signal(SIGKILL);
  mounted().server().wait();
  forget_mount();
  EXPECT_EQ(status(), "rw dead 1\n");
}

TEST_F(Monitoring, DamageShowsOnceItIsMet) {
  sh(R"sh({ seq 100000; echo NEEDLE; } >file; bigdir import --create file v.bigdir:/
    at=$(grep -abo NEEDLE v.bigdir | cut -d: -f1)
    printf X | dd of=v.bigdir bs=1 seek=$at conv=notrunc status=none)sh");
  mount("-o ro v.bigdir");
  EXPECT_EQ(status(), "ro ok 0\n");
  EXPECT_NE(Process("cat mnt/file").wait().code, 0);
  EXPECT_EQ(status(), "ro damaged 1\n");
}

TEST_F(Monitoring, ASourceThatHangsIsAnOutage) {
  Mounted source("mem:", "source");
  mount("source");
  stop_process(source.server().pid());
  EXPECT_EQ(status(), "rw outage 1\n");
  source.server().signal(SIGCONT);
  EXPECT_EQ(status(), "rw ok 0\n");
  unmount();
  source.unmount();
}

TEST_F(Monitoring, TheTimeSinceACommitStartsAgainAtEach) {
  mount("--create v.bigdir");
  const auto before = std::chrono::steady_clock::now();
  sh("touch mnt/file; sync mnt");
  const std::chrono::microseconds since(mounted().stats().at("commit.since_last_us"));
  EXPECT_GT(since.count(), 0);
  EXPECT_LT(since, std::chrono::steady_clock::now() - before);
}

TEST_F(Monitoring, WatchShowsWhatHappensUntilItsReaderGoes) {
  mount("mem:");
  sh(R"sh(while [[ ! -e seen ]]; do mkdir mnt/d; rmdir mnt/d; done &
    set +o pipefail; trap 'touch seen; wait' EXIT
    bigdir stats mnt --watch --interval 0.05 | grep -m1 '^  op.mkdir.count  *[1-9][0-9]*/s$'
    bigdir stats mnt --watch --interval 0.05 --json | grep -m1 '"health":"ok".*"op.rmdir.count"')sh");
  EXPECT_THAT(refusal("bigdir stats mnt --watch --interval 0"), testing::HasSubstr("from 0.01"));
}

}  // namespace
}  // namespace bigdir::test
