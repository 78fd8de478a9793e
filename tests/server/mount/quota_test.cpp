#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

TEST_P(EveryStore, TotalsAreThoseOfDuAndAreNotCopied) {
  mount_with();
  sh("mkdir -p mnt/a/b mnt/c; seq 9999 >mnt/a/b/file; ln mnt/a/b/file mnt/c/link; ln -s x "
     "mnt/c/soft");
  for (const std::string words : {"-s mnt/a", "-sb mnt/c", "-s --inodes mnt", "-b -d1 mnt/a"}) {
    EXPECT_EQ(sh("bigdir du " + words), sh("du " + words));
  }
  EXPECT_EQ(sh("getfattr --only-values -n bigdir.files mnt"), "2");
  EXPECT_EQ(sh("cp -a mnt/a mnt/copy; getfattr -d -m - mnt/copy"), "");
}

TEST_P(EveryStore, AQuotaStopsWritesAndShowsInDf) {
  mount_with();
  sh("mkdir mnt/home; echo x >mnt/outside; bigdir quota set mnt/home --size 1M --files 2");
  sh("mv mnt/outside mnt/home/");
  EXPECT_EQ(sh("bigdir quota list --json mnt"),
            R"({"path":"mnt/home","bytes":4096,"max_bytes":1048576,"files":1,"max_files":2})"
            "\n");
  EXPECT_EQ(sh("stat -f -c '%b %a %c %d' mnt/home"), "256 255 2 1\n");
  EXPECT_THAT(sh("! head -c 2M /dev/zero 2>&1 >mnt/home/large"), HasSubstr("quota exceeded"));
  EXPECT_THAT(sh("! mkdir mnt/home/third 2>&1"), HasSubstr("quota exceeded"));
  sh("bigdir quota delete mnt/home; mkdir mnt/home/third");
  EXPECT_THAT(refusal("bigdir quota delete mnt/home"), HasSubstr("it has no quota"));
  EXPECT_THAT(refusal("bigdir quota set mnt/home --files many"), HasSubstr("whole number"));
}

}  // namespace
}  // namespace bigdir::test
