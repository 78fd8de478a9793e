#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

bool appears(const std::string& path) {
  return eventually([&] { return std::filesystem::exists(path); });
}

pid_t pid_in(const std::string& path) { return std::stoi(must(read_text_file(path))); }

// The letter that ps shows. A process that has gone counts as a zombie.
char state_of(pid_t pid) {
  const Result<std::string> line = read_text_file("/proc/" + std::to_string(pid) + "/stat");
  return line.ok() && !line->empty() ? (*line)[line->rfind(')') + 2] : 'Z';
}

bool reaches_state(pid_t pid, char state) {
  return eventually([&] { return state_of(pid) == state; });
}

class Launching : public MountTest {};

TEST_F(Launching, TheCommandInheritsEverything) {
  put_file("show", R"(grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd
                      ulimit -Sa; env | grep -Ev '^(_|LD_PRELOAD|BIGDIR_RUN|ASAN_OPTIONS)=' | sort)");
  for (const std::string before : {"exec ",
                                   "ulimit -Sn 99; exec 7<show <&- env "
                                   "--ignore-signal=CHLD,XFSZ,HUP --block-signal=USR1 "}) {
    for (const std::string command : {"bash show", "grep -E '^Sig(Blk|Ign)' /proc/self/status"}) {
      EXPECT_EQ(sh(before + "bigdir run " + command), sh(before + command));
    }
  }
}

TEST_F(Launching, ExitCodesTellWhoFailed) {
  EXPECT_EQ(Process("bigdir run -- sh -c 'exit 42'").wait().code, 42);
  const std::tuple<std::string, int, std::string> cases[] = {
      {"./absent", 127, "cannot run ./absent: No such file"},
      {"./mnt", 126, "cannot run ./mnt: Permission denied"},
      {"", 125, "COMMAND is required"},
      {"--mount mem: -- true", 125, "--mount needs SOURCE and DIR"},
      {"-o ro true", 125, "-o must follow a --mount"},
      {"--fast true", 125, "unknown option '--fast'"}};
  for (const auto& [arguments, code, message] : cases) {
    const Ran ran = Process("bigdir run " + arguments).wait();
    EXPECT_EQ(ran.code, code) << arguments;
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST_F(Launching, ASignalReachesTheCommandAndItsDeathTheCaller) {
  const Process launcher("exec bigdir run sh -c 'touch ready; exec sleep 60'");
  ASSERT_TRUE(appears("ready"));
  ::kill(launcher.pid(), SIGUSR1);
  siginfo_t end{};
  ASSERT_EQ(::waitid(P_PID, launcher.pid(), &end, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(std::pair(end.si_code, end.si_status), std::pair(int{CLD_KILLED}, SIGUSR1));
}

TEST_F(Launching, TheTerminalInterruptsOnceAndSuspendsBoth) {
  const UniqueFd terminal(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  ASSERT_EQ(::unlockpt(terminal.get()), 0);
  put_file("job", R"(trap 'echo -n x >>interrupts' INT
                     mkfifo idle; echo $PPID >launcher; touch ready
                     until [ -e finish ]; do read -t 0.02 <>idle || :; done)");
  put_file("shell", "set -m; bigdir run bash job; echo $? >suspended; read; fg");
  Process shell(std::string("exec setsid -c bash shell <>") + ::ptsname(terminal.get()) +
                " >&0 2>&0");
  const auto type = [&](char key) { ASSERT_EQ(::write(terminal.get(), &key, 1), 1); };
  ASSERT_TRUE(appears("ready"));
  type('\3');
  ASSERT_TRUE(appears("interrupts"));
  type('\32');
  ASSERT_TRUE(appears("suspended"));
  EXPECT_EQ(state_of(pid_in("launcher")), 'T');
  put_file("finish", "");
  type('\n');
  EXPECT_EQ(shell.wait().code, 0);
  EXPECT_EQ(sh("cat interrupts suspended"), "x148\n");
}

// Each test runs as root, and as nobody in a user namespace.
class PrivateMount : public MountTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE_ROOT();
    if (!GetParam()) return;
    user_ = as_nobody();
    sh("chown 65534:65534 . mnt");
    if (Process(user_ + "unshare -Urm true").wait().code != 0) SKIP_BECAUSE("no user namespaces");
  }

  // A command line that runs `script` with a volume at `mnt`. The file `server` gets its pid.
  std::string job(const std::string& script, const std::string& more_arguments = "") const {
    put_file("job", R"(bigdir stats mnt --json | sed -n 's/.*server.pid": \([0-9]*\).*/\1/p' >server
                      )" +
                        script);
    return "exec " + user_ + "bigdir run --mount data.bigdir mnt --create " + more_arguments +
           " bash -e job";
  }

  static void expect_stored(const std::string& contents) {
    EXPECT_EQ(state_of(pid_in("server")), 'Z');
    EXPECT_EQ(sh("ls -A mnt; bigdir cat data.bigdir:/a"), contents);
  }

  std::string user_;
};

INSTANTIATE_TEST_SUITE_P(, PrivateMount, testing::Bool(),
                         [](const auto& test) { return test.param ? "Nobody" : "Root"; });

TEST_P(PrivateMount, OnlyTheCommandSeesItAndHostMountsStillArrive) {
  sh("mkdir shared && mount -t tmpfs tmpfs shared && mount --make-shared shared && "
     "mkdir shared/ours shared/theirs");
  Process launcher(job(R"(echo kept >mnt/a; touch shared/ours/b ready; ls /proc/$PPID/fd/ >/dev/null
                          until [ -e shared/theirs/c ]; do sleep 0.01; done; id -u)",
                       "--mount mem: shared/ours"));
  ASSERT_TRUE(appears("ready")) << launcher.wait().err;
  EXPECT_FALSE(is_mounted("mnt") || is_mounted("shared/ours"));
  sh("mount -t tmpfs tmpfs shared/theirs && touch shared/theirs/c");
  const Ran ran = launcher.wait();
  EXPECT_EQ(ran.code, 0) << ran.err;
  EXPECT_EQ(ran.out, GetParam() ? "65534\n" : "0\n");
  expect_stored("kept\n");
}

TEST_P(PrivateMount, TheWorkingDirectoryMovesIntoIt) {
  EXPECT_EQ(sh("cd mnt; " + user_ + "bigdir run --mount mem: . sh -c 'touch a; ls'; ls"), "a\n");
  const Ran ran =
      Process("mkdir mnt/d; cd mnt/d; " + user_ + "bigdir run --mount mem: .. pwd").wait();
  EXPECT_EQ(ran.code, 125);
  EXPECT_THAT(ran.err, HasSubstr("cannot enter the working directory"));
}

TEST_P(PrivateMount, AMountedDirectoryTakesNewFiles) {
  sh(user_ + "mkdir source; " + user_ + "bigdir run --mount source mnt sh -c 'echo new >mnt/a'");
  EXPECT_EQ(sh("cat source/a"), "new\n");
}

TEST_P(PrivateMount, ACheckpointAfterSigtermToEveryoneIsStored) {
  // The script dies at once, and its child saves later.
  Process launcher(job(R"((trap 'sleep 0.2; echo saved >mnt/a; exit' TERM
                           echo $BASHPID >child; touch ready; while :; do sleep 0.01; done) & wait)"));
  ASSERT_TRUE(appears("ready"));
  for (const pid_t pid : {pid_in("server"), launcher.pid(), pid_in("child")}) ::kill(pid, SIGTERM);
  EXPECT_EQ(launcher.wait().code, 128 + SIGTERM);
  expect_stored("saved\n");
}

TEST_P(PrivateMount, AKilledLauncherLeavesNothingAndLosesNothing) {
  sh("mkdir second");
  Process launcher(job("echo kept >mnt/a; touch ready; exec sleep 60", "--mount mem: second"));
  ASSERT_TRUE(appears("ready"));
  launcher.signal(SIGKILL);
  ASSERT_TRUE(reaches_state(pid_in("server"), 'Z'));
  expect_stored("kept\n");
}

TEST_P(PrivateMount, AKilledServerIsAFailureAndTheVolumeOpensAtOnce) {
  const Ran ran = Process(job("echo synced >mnt/a; sync mnt/a; kill -9 $(<server)")).wait();
  EXPECT_EQ(ran.code, 125);
  EXPECT_EQ(ran.err, "bigdir: mnt: not known to be stored: its server died of signal 9\n");
  EXPECT_EQ(sh(job("cat mnt/a")), "synced\n");
}

TEST_P(PrivateMount, AChildThatHoldsItIsAwaitedAndALateWriteFails) {
  sh(job(R"(exec 3>mnt/a
            (sleep 0.3; echo late >&3; exec 3>&-
             until [ -e finish ]; do sleep 0.01; done; touch mnt/b 2>said || touch failed) &)",
         "-o linger=0.05"));
  put_file("finish", "");
  ASSERT_TRUE(appears("failed"));
  EXPECT_THAT(must(read_text_file("said")), HasSubstr("Read-only file system"));
  expect_stored("late\n");
}

TEST_F(Launching, ForbiddenUserNamespacesAreNamed) {
  if (Process("unshare -Ur true").wait().code != 0) SKIP_BECAUSE("no user namespaces");
  // The limit is that of the test's own namespace.
  const Ran ran = Process(R"(unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces &&
      setpriv --bounding-set=-sys_admin bigdir run --mount mem: mnt true')")
                      .wait();
  EXPECT_EQ(ran.code, 125);
  EXPECT_THAT(ran.err, HasSubstr("user.max_user_namespaces"));
}

}  // namespace
}  // namespace bigdir::test
