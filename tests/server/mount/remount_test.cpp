#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

class Remounting : public MountTest {
 protected:
  static std::string remount_with(const std::string& options) {
    return "bigdir mount -o remount," + options + " data.bigdir mnt";
  }

  std::string names_after_a_crash() {
    mounted().server().signal(SIGKILL);
    mounted().server().wait();
    forget_mount();
    return sh("bigdir umount mnt && bigdir ls data.bigdir:/");
  }
};

TEST_F(Remounting, ChangesTheFlagsThatAreNamedAndNoOthers) {
  REQUIRE_ROOT();
  mount("--create -o noexec,memory=64M data.bigdir");
  EXPECT_EQ(sh(remount_with("ro,dev,memory=64M") + " && findmnt -no VFS-OPTIONS mnt"),
            "ro,nosuid,noexec,relatime\n");
  EXPECT_EQ(errno_of(::mkdir("mnt/a", 0755)), EROFS);
  EXPECT_THAT(refusal("mkdir d && bigdir import d mnt/d"), testing::HasSubstr("Read-only"));
  EXPECT_EQ(sh(remount_with("rw,exec") + " && mkdir mnt/a && findmnt -no VFS-OPTIONS mnt"),
            "rw,nosuid,relatime\n");
}

TEST_F(Remounting, ReadOnlyStoresEverything) {
  REQUIRE_ROOT();
  mount("--create data.bigdir");
  sh("touch mnt/kept && " + remount_with("ro"));
  EXPECT_EQ(names_after_a_crash(), "kept\n");
}

TEST_F(Remounting, SyncCoversDirectoriesToo) {
  REQUIRE_ROOT();
  mount("--create data.bigdir");
  sh(remount_with("sync"));
  std::filesystem::create_directory("mnt/kept");
  EXPECT_EQ(names_after_a_crash(), "kept\n");
}

TEST_F(Remounting, ARefusalNamesItsCauseAndChangesNothing) {
  REQUIRE_ROOT();
  mount("--create data.bigdir");
  EXPECT_EQ(refusal(remount_with("ro,memory=64M")),
            "bigdir: mnt: a remount cannot change option 'memory=64M'; unmount it first\n");
  EXPECT_EQ(refusal("exec 3>mnt/a; " + remount_with("ro")),
            "bigdir: mnt: busy: a program has a file in it open for writing\n");
  unmount();
  mount("-o ro data.bigdir");
  EXPECT_THAT(refusal(remount_with("rw")), testing::HasSubstr("its source was opened read only"));
  EXPECT_EQ(sh(remount_with("noexec") + " && findmnt -no VFS-OPTIONS mnt"),
            "ro,nosuid,nodev,noexec,relatime\n");
}

}  // namespace
}  // namespace bigdir::test
