#include "client/cli/mount_options.h"

#include <gtest/gtest.h>

#include "support/expect.h"

namespace bigdir::cli {
namespace {

MountOptions volume_options(const std::vector<std::string>& lists) {
  return test::must(parse_mount_options({.kind = SourceKind::kVolume}, lists));
}

TEST(MountOptions, ListsAddUpAndTheLaterOptionWins) {
  const MountOptions options =
      volume_options({"ro,memory=1G,,allow_other", "", "rw,memory=64M,writeback"});
  EXPECT_FALSE(options.source.read_only);
  EXPECT_TRUE(options.fuse.allow_other && options.fuse.writeback);
  EXPECT_EQ(options.fuse.max_kernel_inodes, 65536U);
}

TEST(MountOptions, ThoseOfMount8ArePassedOnOrIgnored) {
  EXPECT_EQ(volume_options({"noauto,user=me,x-a.b=1,dev,context=\"u:r:t:s0:c1,c2\",relatime"})
                .fuse.kernel_flags,
            (std::vector<std::string>{"dev", "context=\"u:r:t:s0:c1,c2\""}));
}

TEST(MountOptions, SyncCoversDirectoriesToo) {
  EXPECT_TRUE(fuse::wants_dirsync(volume_options({"sync"}).fuse.kernel_flags));
  EXPECT_TRUE(fuse::wants_dirsync(volume_options({"dirsync,async"}).fuse.kernel_flags));
  EXPECT_FALSE(fuse::wants_dirsync(volume_options({"sync,async"}).fuse.kernel_flags));
}

TEST(MountOptions, ARemountTellsFlagsFromWhatMustStay) {
  using Words = std::vector<std::string>;
  EXPECT_FALSE(parse_remount({"ro,noexec"}));
  const server::Remount remount =
      parse_remount({"rw,remount,relatime,user_id=0,memory=64M", "noexec,snapshot=a"}).value();
  EXPECT_EQ(remount.flags, (Words{"rw", "noexec", "ro"}));
  EXPECT_EQ(remount.fixed, (Words{"memory=64M", "snapshot=a"}));
}

TEST(MountOptions, TheTimesAfterSigtermAreSeconds) {
  EXPECT_EQ(volume_options({"linger=0.5"}).linger, std::chrono::milliseconds(500));
  for (const char* option : {"linger", "linger=", "quiet=-1", "quiet=nan", "linger=5s"}) {
    EXPECT_EQ(parse_mount_options({.kind = SourceKind::kVolume}, {option}).code(), EINVAL);
  }
}

TEST(MountOptions, ADirectoryRefusesWhatWouldBeUnsafe) {
  for (const char* option : {"allow_other", "writeback"}) {
    EXPECT_EQ(parse_mount_options({.kind = SourceKind::kDirectory}, {option}).code(), EINVAL);
  }
}

}  // namespace
}  // namespace bigdir::cli
