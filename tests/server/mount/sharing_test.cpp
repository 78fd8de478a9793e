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

// Until the kernel has been given that many names, for as long as the volume stays as it is.
void await_delegation(const Mounted& reader, uint64_t names) {
  if (reader.stats().at("kernel.protocol_minor") < 38) SKIP_BECAUSE("names cannot be expired");
  ASSERT_TRUE(eventually([&] {
    sh("ls -lR reader");
    return reader.stats().at("follower.delegated_names") >= names;
  }));
  sh("ls -lR reader");
}

TEST_F(SharedFile, TheKernelKeepsAReadersAnswersUntilTheNextCommit) {
  mount("--create data.bigdir");
  sh("cd mnt; mkdir dir; for i in dir/goes moves changes replaced; do echo old >$i; done; sync .");
  Mounted reader("-o ro data.bigdir", "reader");
  await_delegation(reader, 5);
  if (IsSkipped()) return;
  const std::string look = "cd reader; cat dir/goes moves changes replaced";
  sh(look);
  const Stats before = reader.stats();
  sh("sleep 4.5; " + look);
  for (const char* requests : {"request.lookup.count", "request.getattr.count"})
    EXPECT_EQ(Stats(reader.stats())[requests], Stats(before)[requests]);

  // Whoever sees the last change must see them all.
  sh("cd mnt; rm dir/goes; mv moves moved; echo new >changes; echo new >x; mv x replaced;"
     "touch last; sync .");
  sh("timeout 30 bash -c 'until test -e reader/last; do :; done; cd reader;"
     "test ! -e dir/goes && test ! -e moves && cat moved changes replaced' >seen");
  EXPECT_EQ(sh("cat seen"), "old\nnew\nnew\n");
  reader.unmount();
}

TEST_F(SharedFile, TheBypassForgetsAReadersAnswersAtTheNextCommit) {
  mount("--create data.bigdir");
  sh("mkdir mnt/dir; echo old >mnt/dir/file; sync mnt");
  Mounted reader("-o ro data.bigdir", "reader");
  await_delegation(reader, 2);
  if (IsSkipped()) return;
  sh(R"(timeout 30 bigdir run -- python3 -c '
import os
for _ in range(5000): os.stat("reader/dir/file")
os.system("cd mnt; mv dir old; mkdir dir; echo longer >dir/file; sync .")
while os.stat("reader/dir/file").st_size == 4: pass')");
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
