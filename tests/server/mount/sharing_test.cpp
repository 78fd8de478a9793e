// Several processes that use one volume file.

#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using SharedFile = MountTest;

TEST_F(SharedFile, AReaderKeepsNoWriterOutAndFollowsIt) {
  sh("bigdir create data.bigdir");
  Mounted reader("-o ro data.bigdir", "reader");
  sh("test ! -e reader/file");
  mount("data.bigdir");
  sh("echo new >mnt/file");
  EXPECT_TRUE(eventually([] { return sh("cat reader/file 2>&1 || true") == "new\n"; }));
  reader.unmount();
}

TEST_F(SharedFile, AWriterWaitsForItsTurnIfItIsToldTo) {
  mount("--create data.bigdir");
  sh("echo first >mnt/file; sync mnt");
  EXPECT_EQ(sh("bigdir cat data.bigdir:/file"), "first\n");
  Process patient("bigdir rm -o wait=100 data.bigdir:/file");
  // Without that option, it would have been refused by the end of this.
  EXPECT_THAT(refusal("bigdir rm -o wait=2.5 data.bigdir:/file"), testing::HasSubstr("in use"));
  unmount();
  EXPECT_EQ(patient.wait().code, 0);
  EXPECT_EQ(sh("bigdir ls data.bigdir:/"), "");
}

TEST_F(SharedFile, WarmFillsADiskCacheForEveryLaterProcess) {
  sh(R"(mkdir files; cd files; seq 3000 | xargs touch; head -c 300K /dev/urandom >large; cd ..
        bigdir create data.bigdir; bigdir import files data.bigdir:/
        bigdir warm -o cache=by-verb data.bigdir:/ &
        bigdir warm -o cache=by-verb data.bigdir:/; wait $!)");
  mount("-o ro,cache=by-verb data.bigdir");
  sh("cmp files/large mnt/large; cd mnt; seq 3000 -50 1 | xargs cat");
  EXPECT_EQ(mounted().stats().at("disk_cache.misses"), 0U);
  unmount();

  mount("-o ro,cache=by-mount data.bigdir");
  sh("bigdir warm mnt");
  unmount();
  mount("-o ro,cache=by-mount data.bigdir");
  sh("cmp files/large mnt/large");
  EXPECT_LT(mounted().stats().at("backend.read_bytes"), 100'000U);

  EXPECT_THAT(refusal("bigdir ls -o cache=files/large data.bigdir:/"),
              testing::HasSubstr("the cache"));
  EXPECT_THAT(refusal("bigdir ls -o cache_size=1G data.bigdir:/"),
              testing::HasSubstr("needs 'cache'"));
}

}  // namespace
}  // namespace bigdir::test
