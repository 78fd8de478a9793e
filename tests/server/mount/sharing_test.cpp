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

}  // namespace
}  // namespace bigdir::test
