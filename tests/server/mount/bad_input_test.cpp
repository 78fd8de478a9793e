#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>

#include "engine/backend/file/file_backend.h"
#include "engine/superblock.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

class BadInput : public MountTest {
 protected:
  // The one line that `command` fails with. It must leave the scratch directory as it was.
  static std::string harmless_refusal(const std::string& command) {
    const std::string survey =
        "ls -A; grep -c \"$PWD\" /proc/mounts || true; find . -maxdepth 1 -name '*.bigdir' "
        "-type f -exec cksum {} +";
    const std::string before = sh(survey);
    std::string line = refusal(command);
    EXPECT_EQ(sh(survey), before) << command;
    return line;
  }
};

TEST_F(BadInput, AMissingVolumeIsNotCreated) {
  EXPECT_EQ(harmless_refusal("bigdir mount typo.bigdir mnt"),
            "bigdir: typo.bigdir: no such volume; --create makes one\n");
}

TEST_F(BadInput, AFileThatIsNoVolumeIsLeftAlone) {
  sh("touch empty.bigdir; echo text >short.bigdir; head -c 1M /dev/urandom >long.bigdir");
  for (const std::string name : {"empty.bigdir", "short.bigdir", "long.bigdir"}) {
    for (const std::string flags : {"", "--create ", "-f "}) {
      EXPECT_THAT(harmless_refusal("bigdir mount " + flags + name + " mnt"),
                  HasSubstr(name + ": not a bigdir volume"));
    }
  }
}

TEST_F(BadInput, ANewerFormatIsLeftAlone) {
  sh("bigdir create data.bigdir");
  {
    const auto backend = must(open_file_backend("data.bigdir", OpenMode::kWrite));
    Superblock superblock = must(decode_superblock(must(backend->read_superblock())));
    ++superblock.version;
    must(backend->write_superblock(encode_superblock(superblock)));
  }
  EXPECT_THAT(harmless_refusal("bigdir mount data.bigdir mnt"),
              HasSubstr("data.bigdir: the volume has a newer format"));
}

TEST_F(BadInput, ASpecialFileIsNoVolume) {
  sh("mkfifo pipe");
  EXPECT_THAT(harmless_refusal("bigdir mount -o ro pipe mnt"), HasSubstr("pipe: "));
  EXPECT_THAT(harmless_refusal("bigdir mount /dev/null mnt"), HasSubstr("/dev/null: "));
}

TEST_F(BadInput, CreateNeverOverwrites) {
  sh("bigdir create data.bigdir; echo precious >other.bigdir; ln -s nowhere dangling");
  for (const std::string name : {"data.bigdir", "other.bigdir", "dangling", "mnt"}) {
    EXPECT_THAT(harmless_refusal("bigdir create " + name), HasSubstr("exists"));
  }
}

TEST_F(BadInput, CreateNeedsAPlaceAndASensibleSize) {
  EXPECT_THAT(harmless_refusal("bigdir create no/such.bigdir"), HasSubstr("No such file"));
  EXPECT_THAT(harmless_refusal("bigdir create a.bigdir --size lots"), HasSubstr("not a size"));
  EXPECT_THAT(harmless_refusal("bigdir create a.bigdir --size 1M"), HasSubstr("at least"));
  EXPECT_THAT(harmless_refusal("bigdir create mem:"), HasSubstr("mem:"));
}

TEST_F(BadInput, AVolumeHasOneWriter) {
  sh("mkdir second");
  mount("--create data.bigdir");
  EXPECT_THAT(refusal("bigdir mount data.bigdir second"), HasSubstr("in use"));
}

TEST_F(BadInput, ABadOptionCreatesNothing) {
  EXPECT_EQ(harmless_refusal("bigdir mount --create -o ro,colour=red data.bigdir mnt"),
            "bigdir: unknown option 'colour'\n");
  EXPECT_THAT(harmless_refusal("bigdir mount --create -o memory=32M,dirty=1G data.bigdir mnt"),
              HasSubstr("dirty"));
}

TEST_F(BadInput, ABadMountpointCreatesNothing) {
  sh("touch file");
  EXPECT_EQ(harmless_refusal("bigdir mount --create data.bigdir missing"),
            "bigdir: missing: No such file or directory\n");
  EXPECT_EQ(harmless_refusal("bigdir mount --create data.bigdir file"),
            "bigdir: file: Not a directory\n");
}

TEST_F(BadInput, ALiveMountIsNotCovered) {
  mount("mem:");
  EXPECT_EQ(harmless_refusal("bigdir mount mem: mnt"),
            "bigdir: mnt: mem: is already mounted there\n");
}

TEST_F(BadInput, ADeadMountInTheWayIsNamed) {
  Mounted dead("mem:", "mnt");
  sh("stat mnt");  // From now on the kernel can answer this itself.
  dead.server().signal(SIGKILL);
  dead.server().wait();
  EXPECT_EQ(refusal("bigdir mount mem: mnt"),
            "bigdir: mnt: a dead mount is in the way; remove it with 'bigdir umount mnt'\n");
  EXPECT_THAT(refusal("bigdir stats mnt"), HasSubstr("cannot be reached"));
  sh("bigdir umount mnt");
  mount("mem:");
}

TEST_F(BadInput, NoAccessToFuseIsNamed) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody(0600);
  sh("chown 65534 . mnt");
  EXPECT_THAT(harmless_refusal(nobody + "bigdir mount --create data.bigdir mnt"),
              HasSubstr("no access to FUSE: /dev/fuse: Permission denied"));
}

TEST_F(BadInput, AMountThatFusermountRefusesRemovesTheVolumeItMade) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  sh("chown 65534 .");
  EXPECT_THAT(harmless_refusal(nobody + "bigdir mount --create data.bigdir mnt"),
              HasSubstr("no write access to mountpoint"));
}

TEST_F(BadInput, UmountTakesOnlyAnIdleBigdirMountpoint) {
  EXPECT_EQ(refusal("bigdir umount mnt"), "bigdir: mnt: not a bigdir mount\n");
  mount("mem:");
  sh("mkdir mnt/inner");
  EXPECT_THAT(refusal("bigdir umount mnt/inner"), HasSubstr("not a mountpoint"));
  EXPECT_THAT(refusal("cd mnt && bigdir umount ."), HasSubstr("busy"));
  EXPECT_TRUE(is_mounted("mnt"));
}

}  // namespace
}  // namespace bigdir::test
