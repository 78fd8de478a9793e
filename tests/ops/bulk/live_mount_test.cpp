#include <fcntl.h>

#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

using InALiveMount = MountTest;

TEST_F(InALiveMount, DuAgreesWithGnuDu) {
  mount("-o xattr mem:");
  make_odd_tree("mnt/t");
  for (const std::string flags : {"", "-s", "-a", "-h", "-d 1", "-sh", "--inodes"}) {
    EXPECT_EQ(sh("bigdir du " + flags + " mnt/t | sort"), sh("du " + flags + " mnt/t | sort"))
        << flags;
  }
  EXPECT_EQ(sh("bigdir du -b mnt/t/sparse"), sh("du -b mnt/t/sparse"));
}

TEST_F(InALiveMount, TheKernelShowsEveryChangeAtOnce) {
  mount("mem:");
  sh(R"sh(mkdir -p d/sub mnt/sub; echo new | tee d/file d/sub/absent >d/replaced; chmod 700 d/sub
          echo old >mnt/replaced; ln mnt/replaced mnt/other
          cat mnt/replaced mnt/other; ! stat mnt/file mnt/sub/absent; bigdir import d mnt)sh");
  EXPECT_EQ(sh("cat mnt/file mnt/sub/absent mnt/replaced mnt/other"), "new\nnew\nnew\nold\n");
  EXPECT_EQ(sh("stat -c %h mnt/other; stat -c %a mnt/sub"), "1\n700\n");

  sh("ln mnt/other mnt/sub/third; stat mnt/other; bigdir rm -r mnt/sub; bigdir find mnt -name file "
     "-delete");
  EXPECT_EQ(sh("stat -c %h mnt/other mnt; ! test -e mnt/sub -o -e mnt/file"), "1\n2\n");
}

TEST_F(InALiveMount, ARemovedTreeIsFreedInTheBackgroundAndAfterACrash) {
  sh("mkdir -p d/e; touch d/e/{1..500}; bigdir create v.bigdir; for p in a b; do bigdir import d "
     "v.bigdir:/$p; done");
  sh("bigdir rm -r v.bigdir:/a");
  mount("v.bigdir");
  EXPECT_EQ(sh("cd mnt/b/e; exec 3<>1; bigdir rm -r ../../b; echo kept >&3; ! touch new; ! stat 2; "
               "cat /dev/fd/3"),
            "kept\n");
  // The root stays, and the kernel may keep the two directories in which it has failed lookups.
  EXPECT_TRUE(eventually([&] { return mounted().stats()["space.used_inodes"] <= 3; }));
}

TEST_F(InALiveMount, WritesThatTheKernelHoldsAreSeen) {
  mount("-o writeback mem:");
  const UniqueFd file = open_file("mnt/file", O_WRONLY | O_CREAT | O_CLOEXEC);
  Process reader("until [[ -e go ]]; do sleep 0.01; done; bigdir cat mnt/file");
  ASSERT_EQ(::write(file.get(), "held", 4), 4);
  put_file("go", "");
  EXPECT_EQ(reader.wait().out, "held");
}

TEST_F(InALiveMount, NothingIsCopiedIntoItself) {
  mount("mem:");
  sh("echo x >mnt/file; bigdir import mnt mnt/backup");
  EXPECT_EQ(sh("ls mnt/backup"), "file\n");
  EXPECT_THAT(refusal("bigdir export mnt mnt/out"), HasSubstr("lies within"));
}

TEST_F(InALiveMount, OtherMountsAreRespected) {
  REQUIRE_ROOT();
  mount("mem:");
  sh("mkdir -p view mnt/d/over; mount -o bind,ro mnt view; mount -t tmpfs none mnt/d/over");
  EXPECT_THAT(refusal("bigdir rm -r view/d"),
              testing::AnyOf(HasSubstr("Read-only"), HasSubstr("mountpoint")));
  EXPECT_THAT(refusal("bigdir import . view/new"), HasSubstr("Read-only"));
  EXPECT_THAT(refusal("bigdir rm -r mnt/d"), HasSubstr("is a mountpoint"));
  EXPECT_THAT(refusal("bigdir find mnt -type f -delete"), HasSubstr("is a mountpoint"));
  EXPECT_THAT(refusal("bigdir import view mnt/d"), HasSubstr("is a mountpoint"));
  sh("umount mnt/d/over view");
}

class AsAnotherUser : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    REQUIRE_ROOT();
    mount("-o allow_other,xattr mem:");
    // The build directory may be closed to other users.
    sh(R"sh(cp "$(command -v bigdir)" .; cd mnt; mkdir -m 1777 shared; mkdir -m 700 private
            echo secret | tee private/file >secret; chmod 600 secret)sh");
  }

  const std::string bigdir_ = "setpriv --reuid 1000 --regid 1000 --groups 50 ./bigdir ";
};

TEST_F(AsAnotherUser, OnlyWhatTheKernelWouldShowIsRead) {
  EXPECT_THAT(refusal(bigdir_ + "cat mnt/secret"), HasSubstr("Permission denied"));
  EXPECT_THAT(refusal(bigdir_ + "cat mnt/private/file"), HasSubstr("Permission denied"));
  EXPECT_THAT(refusal(bigdir_ + "ls mnt/private"), HasSubstr("Permission denied"));
  EXPECT_THAT(refusal(bigdir_ + "ls --count mnt/private"), HasSubstr("Permission denied"));
  EXPECT_EQ(sh("{ " + bigdir_ + "export mnt - || true; } | tar t | sort"),
            "./\nprivate/\nshared/\n");
  EXPECT_EQ(sh("chgrp 50 mnt/secret; chmod 640 mnt/secret;" + bigdir_ + "cat mnt/secret"),
            "secret\n");
  EXPECT_THAT(refusal("setfacl -m u:1000:- mnt/secret;" + bigdir_ + "cat mnt/secret"),
              HasSubstr("Permission denied"));
}

TEST_F(AsAnotherUser, AnImportGivesNoRights) {
  sh(R"sh(mkdir -p d/locked; touch d/locked/file d/setuid d/roots mnt/shared/roots; mknod d/null c 1 3
          chmod 4755 d/setuid; chmod 555 d/locked; tar -C d -cf d.tar .)sh");
  EXPECT_THAT(refusal(bigdir_ + "import d.tar mnt/new"), HasSubstr("Permission denied"));
  const Ran ran = Process(bigdir_ + "import d.tar mnt/shared").wait();
  EXPECT_THAT(ran.err, HasSubstr("null: Operation not permitted"));
  EXPECT_THAT(ran.err, HasSubstr("roots: Operation not permitted"));
  EXPECT_EQ(sh("cd mnt/shared; stat -c '%u %a' . roots setuid locked locked/file"),
            "0 1777\n0 644\n1000 755\n1000 555\n1000 644\n");
}

TEST_F(AsAnotherUser, AnImportLosesItsRightsWithTheDirectory) {
  sh("mkdir d; touch d/file");
  // The large file pushes the directory through, since members travel in batches.
  const Ran ran =
      Process(
          R"sh(mkdir e; seq 100000 >e/large; tar --format=ustar -cf more.tar --no-recursion d e e/large d/file
      { head -c 400K more.tar
        until [[ -d mnt/shared/d ]]; do sleep 0.01; done; chown 2000 mnt/shared/d
        tail -c +$((400 * 1024 + 1)) more.tar; } | )sh" +
          bigdir_ + "import - mnt/shared")
          .wait();
  EXPECT_THAT(ran.err, HasSubstr("d/file: Permission denied"));
  EXPECT_EQ(sh("ls mnt/shared/d"), "");
}

TEST_F(AsAnotherUser, NothingIsRemovedThatRmCouldNot) {
  sh("cd mnt/shared; mkdir -p mine/roots; touch mine/{file,roots/file}; chown 1000 mine");
  EXPECT_THAT(refusal(bigdir_ + "rm -r mnt/shared/mine"), HasSubstr("roots: Permission denied"));
  EXPECT_THAT(refusal(bigdir_ + "find mnt/secret -delete"), HasSubstr("Permission denied"));
  sh("test -e mnt/shared/mine/file; setfacl -m g:50:rwx mnt/shared/mine/roots");
  EXPECT_EQ(sh(bigdir_ + "rm -r mnt/shared/mine; ls mnt/shared"), "");
}

}  // namespace
}  // namespace bigdir::test
