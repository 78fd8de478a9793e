// Mounting a directory of a volume, and showing its files as another user's.

#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

class Parts : public MountTest {
 protected:
  void make_volume() {
    sh("mkdir -p tree/a/b/sub && echo above >tree/a/secret && echo inside >tree/a/b/file && "
       "bigdir create data.bigdir && bigdir import tree data.bigdir:/");
  }
};

TEST_F(Parts, ADirectoryOfAVolumeIsTheRoot) {
  make_volume();
  mount("data.bigdir:/a/b");
  // Before anything has made the kernel ask about its root.
  EXPECT_EQ(sh("bigdir ls mnt | sort"), "file\nsub\n");
  EXPECT_EQ(sh("cd mnt && cat file && echo new >sub/new && mv sub/new new && mv -n file sub && "
               "ln new link && find . | sort && test ! -e ../secret"),
            "inside\n.\n./link\n./new\n./sub\n./sub/file\n");
  unmount();
  EXPECT_EQ(sh("bigdir cat data.bigdir:/a/b/new data.bigdir:/a/secret"), "new\nabove\n");
}

TEST_F(Parts, VerbsAndTheBypassChangeThatRoot) {
  make_volume();
  mount("data.bigdir:/a/b");
  EXPECT_EQ(sh("cat mnt/file && stat -c %h mnt && bigdir rm mnt/file && bigdir rm -r mnt/sub && "
               "test ! -e mnt/file && stat -c %h mnt"),
            "inside\n3\n2\n");
  EXPECT_EQ(sh("BIGDIR_RUN_EAGER=1 bigdir run mkdir mnt/made && stat -c %h mnt && ls mnt"),
            "3\nmade\n");
}

TEST_F(Parts, OnlyCreateMakesAMissingOne) {
  make_volume();
  EXPECT_THAT(refusal("bigdir mount data.bigdir:/c/d mnt"), HasSubstr("data.bigdir:/c/d: No such"));
  EXPECT_THAT(refusal("bigdir mount data.bigdir:/a/secret mnt"), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal("bigdir mount tree:/a mnt"), HasSubstr("not a volume"));
  mount("--create new.bigdir:/c/d");
  sh("echo x >mnt/file");
  unmount();
  EXPECT_EQ(sh("bigdir cat new.bigdir:/c/d/file"), "x\n");
}

TEST_F(Parts, AVolumeOfSomebodyElseIsUsableAndKeepsItsOwners) {
  REQUIRE_ROOT();
  sh("mkdir -m 700 tree tree/private && echo mine >tree/private/file && chown -R 7:8 tree && "
     "bigdir create data.bigdir && bigdir import tree data.bigdir:/ && chmod 755 . && "
     "chown 65534 data.bigdir mnt");
  const std::string nobody = as_nobody();
  sh(nobody + "bigdir mount -o uid=65534,gid=65534 data.bigdir mnt");
  EXPECT_EQ(sh(nobody + "bash -ec 'echo more >>mnt/private/file; chmod 600 mnt/private/file; "
                        "stat -c %u:%g mnt mnt/private/file; bigdir cat mnt/private/file; "
                        "bigdir umount mnt'"),
            "65534:65534\n65534:65534\nmine\nmore\n");
  mount("data.bigdir");
  EXPECT_EQ(sh("stat -c %u:%g:%a mnt/private/file"), "7:8:600\n");
}

TEST_F(Parts, AStoredOwnerGainsNothingWhereAnotherIsShown) {
  REQUIRE_ROOT();
  mount("-o allow_other,uid=7 mem:");
  sh("chmod 755 . && install -m 600 -o 65534 /etc/passwd mnt/file");
  const std::string nobody = as_nobody();
  EXPECT_THAT(sh("! " + nobody + "cat mnt/file 2>&1"), HasSubstr("Permission denied"));
  EXPECT_THAT(refusal(nobody + "bigdir cat mnt/file"), HasSubstr("only the user who mounted"));
}

TEST_F(Parts, OwnersMustBeNumbersAndNeedAStore) {
  for (const std::string option : {"uid", "uid=", "uid=me", "gid=-1", "gid=4294967295"}) {
    EXPECT_THAT(refusal("bigdir mount -o " + option + " mem: mnt"), HasSubstr("needs a number"));
  }
  EXPECT_THAT(refusal("mkdir dir && bigdir mount -o uid=1 dir mnt"), HasSubstr("for a directory"));
}

}  // namespace
}  // namespace bigdir::test
