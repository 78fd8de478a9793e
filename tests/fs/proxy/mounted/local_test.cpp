// bigdir over filesystems of this machine, where the kernel's part in an answer matters.

#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

class OverLocal : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    REQUIRE_ROOT();
    sh("mkdir source");
  }

  // The script must print the same in a directory of the source as in one of the mount.
  static void expect_as_on_source(const std::string& script, const std::string& who = "") {
    put_file("script", script);
    const auto run = [&](const std::string& directory) {
      return sh(who + " bash -c 'mkdir " + directory + " && cd $_ && bash -e ../../script 2>&1'");
    };
    const std::string expected = run("source/direct");
    EXPECT_THAT(expected, testing::Not(testing::IsEmpty()));
    EXPECT_EQ(run("mnt/mounted"), expected);
  }

  // Root, with no more rights over files than their owner has.
  const std::string plain_ =
      "setpriv --bounding-set -dac_override,-dac_read_search,-fsetid --inh-caps -all";
};

TEST_F(OverLocal, AclsAreKeptAndADefaultOneOverridesTheUmask) {
  mount("source");
  expect_as_on_source(R"(
    umask 027; touch plain; mkdir d; setfacl -dm g::rwx,o::r d
    touch d/file; mkdir d/sub; mkfifo d/fifo
    echo secret >private; chmod 600 private; ls -l private >/dev/null; setfacl -m u:1002:rw private
    stat -c %a private; cp -a private copy; sed -i s/s/S/ private; chmod g=r copy
    getfacl -n plain d/* private copy)");
}

TEST_F(OverLocal, SetIdBitsGoWhenTheyWouldOnTheSource) {
  mount("source");
  const std::string script = R"sh(
    for change in 'echo x >>f' 'truncate -s 1 f' ': >f' 'fallocate -l 9999 f' 'chown 0 f' 'touch f'
    do
      echo bytes >f; chmod 6755 f; stat f >/dev/null; eval "$change"; echo "$change" $(stat -c %a f)
    done)sh";
  expect_as_on_source(script);
  sh("rm -r mnt/*");
  expect_as_on_source(script, plain_);
}

TEST_F(OverLocal, AListingBringsTheKernelItsAttributes) {
  sh("mount -t tmpfs none source; cd source; seq 3000 | xargs touch");
  mount("source");
  sh("ls -l mnt");
  EXPECT_GT(mounted().stats().at("listing.names_with_attributes"), 2000);
}

TEST_F(OverLocal, FallocateReservesOrFails) {
  sh("mount -t tmpfs -o size=4m none source");
  mount("source");
  expect_as_on_source("fallocate -l 3M f; stat -c %b f; fallocate -l 3M g || rm f g");
}

TEST_F(OverLocal, BlocksKeptForRootAreNotUsed) {
  sh("truncate -s 16M disk; mkfs.ext4 -q -m 25 -b 4096 disk; mount -o loop disk source");
  mount("source");
  EXPECT_EQ(sh("df --output=used,avail,pcent mnt"), sh("df --output=used,avail,pcent source"));
}

// Programs that walk a directory together keep its lock, without which no name can be released.
TEST_F(OverLocal, TheKernelsInodesHaveACapThatTheCacheCanHold) {
  mount("-o memory=16m source");
  EXPECT_EQ(mounted().stats().at("kernel.max_inodes"), 16384);
}

TEST_F(OverLocal, FilesOfTwoFilesystemsWithEqualNumbersStayApart) {
  sh("for d in source/{a,b}; do mkdir $d; mount -t tmpfs none $d; echo $d >$d/f; ln $d/{f,g}; "
     "done");
  mount("source");
  EXPECT_EQ(sh("cat mnt/{a,b}/{f,g}"), "source/a\nsource/a\nsource/b\nsource/b\n");
  EXPECT_EQ(sh("stat -c %i mnt/{a,b}/{f,g} | uniq | wc -l"), "2\n");
}

TEST_F(OverLocal, AProcessNeverFindsItselfInTheDirectoryThatTookTheNameOfItsOwn) {
  sh("mount -t tmpfs none source; mkdir source/d; touch source/d/file");
  mount("source");
  Process job(
      "top=$PWD; cd mnt/d; mv $top/source/{d,old}; mkdir $top/source/d; "
      "touch $top/source/d/file; rm file");
  EXPECT_THAT(job.wait().err, testing::HasSubstr("Stale file handle"));
  EXPECT_EQ(sh("ls mnt/d"), "file\n");
}

TEST_F(OverLocal, AProcessKeepsItsDirectoryWhenOneAboveIsClosed) {
  Mounted server(std::make_unique<Process>("exec " + plain_ + " bigdir mount -f source mnt"),
                 "mnt");
  expect_as_on_source(
      "mkdir -p a/b/c; cd a/b/c; chmod 0 ../..; echo works >f; cat f; ls; "
      "ls ../.. || chmod 755 ../..",
      plain_);
  server.unmount();
}

// Through FUSE, which gives each spelling an inode of its own.
TEST_F(OverLocal, ExfatGivesItsOwnAnswersForEverySpelling) {
  if (Process("command -v mkfs.exfat; command -v mount.exfat-fuse; losetup -f").wait().code != 0) {
    SKIP_BECAUSE("it takes exfat-fuse, exfatprogs and a loop device");
  }
  sh("truncate -s 16M disk; mkfs.exfat disk; device=$(losetup -f --show disk); "
     "mount.exfat-fuse $device source; losetup -d $device");
  mount("source");
  // The pause lets the source's own cache of each spelling run out.
  expect_as_on_source(R"sh(
    has() { for path; do [[ -e $path ]] && echo $path $(cat $path) || echo no $path; done; }
    mkdir Dir; echo one >Dir/Name; echo two >Dir/Éa; echo three >Dir/Gone; ls Dir DIR
    has dir/name DIR/NAME dir/éA Dir/NEW DIR/new Dir/Gone DIR/gone
    mkdir dIr || true
    echo more >>Dir/Name; echo new >dir/New; rm DIR/GONE; mv dir/ÉA dir/Moved; sleep 1.1
    has dir/name DIR/NAME dir/éA Dir/Éa Dir/NEW DIR/new Dir/Gone DIR/gone DIR/MOVED
    ls . Dir DIR)sh");
  unmount();
  sh("umount source");
}

}  // namespace
}  // namespace bigdir::test
