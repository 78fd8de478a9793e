// bigdir over real sshfs and GlusterFS, with their servers on this machine.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <fstream>
#include <iterator>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

bool installed(const std::string& program) {
  return Process("command -v " + program).wait().code == 0;
}

class Rig {
 public:
  Rig(const std::string& arguments, const std::string& last_mountpoint)
      : process_("exec python3 -B '" BIGDIR_RIGS "' " + arguments) {
    eventually([&] { return !process_.running() || is_mounted(last_mountpoint); });
    if (!process_.running()) must<void>(Error(EIO, process_.wait().err));
  }
  ~Rig() {
    process_.signal(SIGTERM);
    process_.wait();
  }

  void stop_servers() const { std::ranges::for_each(servers(), stop_process); }
  void resume_servers() const {
    for (const pid_t server : servers()) ::kill(server, SIGCONT);
  }

 private:
  std::vector<pid_t> servers() const {
    const std::string pid = std::to_string(process_.pid());
    std::ifstream children("/proc/" + pid + "/task/" + pid + "/children");
    return {std::istream_iterator<pid_t>(children), {}};
  }

  Process process_;
};

class OverSshfs : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (!installed("sshfs") || !installed("/usr/lib/openssh/sftp-server")) {
      SKIP_BECAUSE("it takes sshfs and OpenSSH's sftp-server");
    }
    sh("for d in remote/{a,b,c}/{x,y,z}; do mkdir -p $d; for f in {1..6}; do echo $d$f >$d/$f; "
       "done; done");
    connect();
  }

  void connect() { rig_.emplace("sshfs remote sshfs 1", "sshfs"); }

  std::optional<Rig> rig_;
};

TEST_F(OverSshfs, WalksPrintWhatTheyPrintOnSshfsAndFindTheirWayPrepared) {
  const auto walks = [](const std::string& root) {
    return sh("cd " + root + "; tar c . | cksum; find . -size +0 -printf '%p %s %m %y\\n'; ls -lR");
  };
  mount("sshfs");
  EXPECT_EQ(walks("mnt"), walks("sshfs"));
  EXPECT_GT(mounted().stats().at("contents.hits"), 0);
}

// sshfs keeps attributes for 20 s, and the kernel ours for 30.
TEST_F(OverSshfs, AnOpenShowsWhatTheServerHadASecondAgo) {
  sh("touch -d '1 hour ago' remote/a/x/*");
  mount("sshfs");
  sh("cat mnt/a/x/*; cd remote/a/x; echo more >>1; echo REMOTE/a/x2 >2; echo new >new; mv new 3");
  EXPECT_EQ(sh("sleep 1; cat mnt/a/x/[123]"), "remote/a/x1\nmore\nREMOTE/a/x2\nnew\n");
}

// sshfs keeps locks to itself.
TEST_F(OverSshfs, AVolumeOnItHasOneWriterWhoIsFencedOnceReplaced) {
  Mounted first("--create sshfs/v", "first");
  sh("echo synced >first/one; sync first/one");
  EXPECT_THAT(refusal("bigdir mount remote/v mnt"),
              HasSubstr("its writer is process " + std::to_string(first.server().pid())));

  stop_process(first.server().pid());
  mount("-o lease=3 remote/v");
  sh("echo second >mnt/two; sync mnt/two");
  first.server().signal(SIGCONT);
  EXPECT_NE(Process("echo stale >first/three && sync first/three").wait().code, 0);
  EXPECT_THAT(refusal("bigdir umount first"), HasSubstr("has taken over"));
  first.server().wait();
  sh("sleep 3");  // Until the writer, who has the disk, is idle.
  EXPECT_THAT(refusal("bigdir mount sshfs/v first"), HasSubstr("its writer is process"));
  unmount();
  EXPECT_EQ(sh("bigdir check remote/v >/dev/null; bigdir ls remote/v:/"), "one\ntwo\n");
}

// sshfs leaves the types out of a listing that it has cached.
TEST_F(OverSshfs, EveryListingHasTypes) {
  mount("-o stale=0 sshfs");
  EXPECT_EQ(sh(R"(python3 -c '
import ctypes
libc = ctypes.CDLL(None)
libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
for _ in range(2):
    stream = ctypes.c_void_p(libc.opendir(b"mnt/a/x"))
    while entry := libc.readdir64(stream): print(ctypes.string_at(entry, 19)[18], end="")')"),
            "4488888844888888");
}

TEST_F(OverSshfs, ChangesGoStraightToTheServer) {
  mount("sshfs");
  sh("ls -lR mnt; cp -a mnt/a mnt/copy; echo more >>mnt/copy/x/1; mv mnt/b mnt/copy; rm -r mnt/c");
  EXPECT_EQ(sh("cat remote/copy/x/1"), "remote/a/x1\nmore\n");
  EXPECT_EQ(sh("ls -A remote; diff -r mnt remote"), "a\ncopy\n");
  EXPECT_EQ(sh("exec 3<mnt/a/x/2; rm mnt/a/x/2; cat <&3"), "remote/a/x2\n");
}

TEST_F(OverSshfs, AHungServerGivesErrorsAndCanBeUnmounted) {
  mount("-o timeout=1 sshfs");
  rig_->stop_servers();
  EXPECT_THAT(Process("cat mnt/a/x/1").wait().err, HasSubstr("timed out"));
  rig_->resume_servers();
  EXPECT_EQ(sh("cat mnt/a/x/1"), "remote/a/x1\n");

  rig_->stop_servers();
  EXPECT_THAT(Process("ls mnt/b").wait().err, HasSubstr("timed out"));
  sh("bigdir umount mnt");
  EXPECT_FALSE(is_mounted("mnt"));
  rig_->resume_servers();
  mounted().expect_clean_exit();
  forget_mount();
}

TEST_F(OverSshfs, ServiceResumesOnANewConnectionAndNeverShowsTheBareMountpoint) {
  mount("sshfs");
  sh("ls mnt/a");
  rig_.reset();
  EXPECT_THAT(Process("touch mnt/new").wait().err, HasSubstr("not connected"));
  EXPECT_EQ(sh("ls -A sshfs"), "");
  connect();
  EXPECT_EQ(sh("touch mnt/new; cat mnt/a/x/1; ls remote"), "remote/a/x1\na\nb\nc\nnew\n");
}

// Two machines, `one` and `two`, each with bigdir over its own client.
class OverGluster : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    REQUIRE_ROOT();
    if (!installed("glusterfsd")) SKIP_BECAUSE("it takes GlusterFS");
    rig_.emplace("gluster volume client1 client2", "client2");
  }

  void TearDown() override {
    for (Mounted& machine : machines_) machine.unmount();
    rig_.reset();
    MountTest::TearDown();
  }

  void mount_both(const std::string& options) {
    machines_.emplace_back("-o " + options + " client1", "one");
    machines_.emplace_back("-o " + options + " client2", "two");
  }

  std::optional<Rig> rig_;
  std::deque<Mounted> machines_;
};

TEST_F(OverGluster, EachMachineSeesTheOthersChangesWithinStaleOfItsClient) {
  mount_both("stale=1");
  sh("for d in one/{1,2}; do mkdir $d; echo old | tee $d/{changed,removed}; done");
  const auto view = [](const std::string& directory) {
    return Process("cd " + directory + "; cat new changed removed || true; ls -l").wait().out;
  };
  view("two/1");
  view("one/2");
  sh("for d in one/1 two/2; do echo new | tee $d/new -a $d/changed; rm $d/removed; done");
  ASSERT_TRUE(eventually([&] {
    return view("client2/1") == view("client1/1") && view("client1/2") == view("client2/2") &&
           view("client2/1").starts_with("new\nold\nnew\nt") &&
           view("client1/2").starts_with("new\nold\nnew\nt");
  }));
  sh("sleep 1");
  EXPECT_EQ(view("two/1"), view("client2/1"));
  EXPECT_EQ(view("one/2"), view("client1/2"));
}

TEST_F(OverGluster, AppendsOfTwoMachinesAllArrive) {
  mount_both("stale=600");
  sh("touch one/log; for n in {1..10}; do for m in one two; do cat $m/log; echo $m >>$m/log; done; "
     "done");
  EXPECT_EQ(sh("sort volume/brick?/log | uniq -c | tr -d ' '"), "10one\n10two\n");
}

TEST_F(OverGluster, LocksExcludeTheOtherMachine) {
  mount_both("stale=600");
  for (const bool whole_file : {false, true}) {
    const auto try_lock = [&](const UniqueFd& file) {
      struct flock range{.l_type = F_WRLCK};
      return errno_of(whole_file ? flock(file.get(), LOCK_EX | LOCK_NB)
                                 : fcntl(file.get(), F_SETLK, &range));
    };
    const std::string name = whole_file ? "/flock" : "/range";
    UniqueFd first = open_file("one" + name, O_RDWR | O_CREAT);
    const UniqueFd second = open_file("two" + name, O_RDWR);
    ASSERT_EQ(try_lock(first), 0);
    EXPECT_EQ(try_lock(second), EAGAIN);
    first = {};
    EXPECT_TRUE(eventually([&] { return try_lock(second) == 0; }));
  }
}

TEST_F(OverGluster, ForgetShowsTheOtherMachinesChangesAtOnce) {
  mount_both("stale=600");
  sh("mkdir one/d; echo old >one/d/file; cat two/d/file; ls two/d");
  sh("echo newer >one/d/file; touch one/d/new");
  ASSERT_TRUE(eventually([] { return sh("stat -c %s client2/d/file") == "6\n"; }));
  EXPECT_EQ(sh("stat -c %s two/d/file; ls two/d"), "4\nfile\n");
  EXPECT_EQ(sh("bigdir forget two/d; cat two/d/file; ls two/d"), "newer\nfile\nnew\n");
}

}  // namespace
}  // namespace bigdir::test
