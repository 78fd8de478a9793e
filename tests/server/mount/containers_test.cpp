// Mounts that a container's runtime makes, and verbs that run in another network namespace.

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <csignal>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

class Containers : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE_ROOT();
  }

  // As Apptainer does it. Children inherit the descriptor.
  static UniqueFd mount_descriptor(const std::string& more_options = "") {
    UniqueFd device(::open("/dev/fuse", O_RDWR));
    const std::string options =
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0{}", device.get(), more_options);
    CHECK(::mount("fuse", "mnt", "fuse", MS_NOSUID | MS_NODEV, options.c_str()) == 0);
    return device;
  }
  static std::string path_of(const UniqueFd& device) {
    return fmt::format("/dev/fd/{}", device.get());
  }
};

TEST_F(Containers, APassedDescriptorIsServedUntilItIsUnmounted) {
  {
    const UniqueFd device = mount_descriptor();
    sh("bigdir mount --create data.bigdir " + path_of(device));
  }
  sh("echo kept >mnt/file && bigdir snapshot create mnt one && bigdir umount mnt");
  EXPECT_EQ(sh("bigdir cat -o snapshot=one data.bigdir:/file"), "kept\n");
}

TEST_F(Containers, AfterSigtermItIsLeftToWhoeverMountedIt) {
  std::optional<UniqueFd> device = mount_descriptor();
  Process server("exec bigdir mount --create -o quiet=0.05 data.bigdir " + path_of(*device) +
                 " -f");
  device.reset();
  sh("echo kept >mnt/file");
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().code, 0);
  EXPECT_TRUE(is_mounted("mnt"));
  EXPECT_EQ(sh("bigdir cat data.bigdir:/file"), "kept\n");
}

TEST_F(Containers, AVerbThatComesBeforeTheServerWaitsForIt) {
  const UniqueFd device = mount_descriptor();
  Process verb("exec bigdir stats mnt");
  ASSERT_TRUE(verb.enters_call(SYS_openat));
  sh("bigdir mount mem: " + path_of(device));
  const Ran ran = verb.wait();
  EXPECT_EQ(ran.code, 0) << ran.err;
  sh("bigdir umount mnt");
}

TEST_F(Containers, ModesHoldThoughTheMounterDidNotAskForThat) {
  {
    const UniqueFd device = mount_descriptor(",allow_other");
    sh("bigdir mount -o noxattr,allow_other mem: " + path_of(device));
  }
  sh("chmod 755 . && echo x >mnt/open && install -m 600 mnt/open mnt/closed");
  const std::string nobody = as_nobody();
  EXPECT_EQ(sh(nobody + "cat mnt/open"), "x\n");
  EXPECT_THAT(sh("! " + nobody + "cat mnt/closed 2>&1"), HasSubstr("Permission denied"));
  sh("bigdir umount mnt");
}

TEST_F(Containers, ADescriptorThatCannotBeServedIsRefused) {
  EXPECT_THAT(refusal("bigdir mount mem: /dev/fd/9 9</dev/null"), HasSubstr("not a descriptor of"));
  EXPECT_THAT(refusal("bigdir mount mem: /dev/fd/9 9<&-"), HasSubstr("Bad file descriptor"));
  EXPECT_THAT(refusal("bigdir mount mem: /dev/fd/9 9<>/dev/fuse"), HasSubstr("nothing is mounted"));
  const UniqueFd device = mount_descriptor();
  const std::string path = path_of(device);
  EXPECT_THAT(refusal("bigdir mount -o noexec mem: " + path), HasSubstr("'noexec' is for the"));
  EXPECT_THAT(refusal("mkdir dir && bigdir mount dir " + path), HasSubstr("a directory cannot"));
  sh("bigdir mount mem: " + path);
  EXPECT_THAT(refusal("bigdir mount mem: " + path), HasSubstr("has had a server"));
  sh("bigdir umount mnt");
}

TEST_F(Containers, VerbsCrossNetworkNamespacesWithTheirOwnRights) {
  mount("--create -o allow_other data.bigdir");
  sh("chmod 755 . && mkdir mnt/dir && echo x >mnt/dir/file");
  EXPECT_EQ(sh("unshare -n bigdir snapshot create mnt one && unshare -n bigdir ls mnt/dir"),
            "file\n");
  const std::string stranger = "TMPDIR=/tmp unshare -n " + as_nobody();
  EXPECT_EQ(sh(stranger + "bigdir cat mnt/dir/file"), "x\n");
  EXPECT_THAT(refusal(stranger + "bigdir snapshot delete mnt one"), HasSubstr("only the user who"));
  sh("unshare -n bigdir umount mnt");
  mounted().expect_clean_exit();
  forget_mount();
}

}  // namespace
}  // namespace bigdir::test
