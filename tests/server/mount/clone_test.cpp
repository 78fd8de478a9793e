#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class CloneVerbs : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (!IsSkipped() && !HasFailure()) sh("bigdir create data.bigdir; mkdir in; echo new >in/file");
  }
};

TEST_F(CloneVerbs, AMergeShowsInAMountThatHadCachedTheFiles) {
  mount("data.bigdir");
  sh("echo old >mnt/file; touch mnt/goes; bigdir clone mnt job; cat mnt/file; test ! -e mnt/comes");
  Mounted job("job", "other");
  sh("echo newer >other/file; rm other/goes; head -c 5M /dev/urandom | tee large >other/comes");
  EXPECT_THAT(refusal("bigdir merge -o wait=0 job data.bigdir"), HasSubstr("in use"));
  job.unmount();
  EXPECT_THAT(sh("bigdir info mnt"), HasSubstr(scratch_.path() + "/job\n"));
  EXPECT_THAT(sh("bigdir info job"), HasSubstr("parent       " + scratch_.path() + "/data.bigdir"));
  sh("test ! -e mnt/comes; bigdir merge --delete job data.bigdir; cmp large mnt/comes");
  sh("test ! -e mnt/goes; grep newer mnt/file; test ! -e job");
  EXPECT_THAT(sh("bigdir check mnt; bigdir info mnt"), Not(HasSubstr("clone")));
}

TEST_F(CloneVerbs, AMergeHeedsWhatTheKernelsWritebackCacheHolds) {
  mount("-o writeback data.bigdir");
  sh("echo old | tee mnt/log >mnt/busy; bigdir clone mnt job; mkdir other;"
     "bigdir run --mount job other -- sh -c 'echo more | tee -a other/log >>other/busy'");
  const UniqueFd busy = open_file("mnt/busy", O_RDWR);
  ASSERT_EQ(::write(busy.get(), "OLD", 3), 3);
  EXPECT_EQ(sh("bigdir merge --prefer volume job data.bigdir"), "/busy\n");
  EXPECT_EQ(sh("cat mnt/log mnt/busy"), "old\nmore\nOLD\n");
}

TEST_F(CloneVerbs, AConflictKeepsTheBranchForAMergeThatDecides) {
  const Ran ran = Process(
                      "bigdir run --mount data.bigdir mnt -o branch -- sh -c "
                      "'echo ours >mnt/file; touch mnt/more; bigdir import in data.bigdir:/'")
                      .wait();
  EXPECT_EQ(ran.code, 125);
  EXPECT_THAT(ran.err, HasSubstr("1 conflict: /file"));
  EXPECT_EQ(sh("bigdir ls data.bigdir:/"), "file\n");
  EXPECT_THAT(sh("bigdir info data.bigdir"), HasSubstr("data.bigdir.branch-"));
  EXPECT_THAT(refusal("bigdir merge data.bigdir.branch-* data.bigdir >paths"),
              HasSubstr("--prefer"));
  EXPECT_EQ(sh("cat paths; bigdir merge --prefer clone data.bigdir.branch-* data.bigdir"),
            "/file\n/file\n");
  EXPECT_EQ(sh("bigdir cat data.bigdir:/file data.bigdir:/more"), "ours\n");
  EXPECT_THAT(refusal("bigdir info data.bigdir.branch-*"), HasSubstr("has been merged"));
}

TEST_F(CloneVerbs, BranchesWriteSideBySideAndLeaveNothingBehind) {
  sh("for i in 1 2 3 4; do mkdir m$i; bigdir run --mount data.bigdir m$i -o branch --"
     " sh -c \"mkdir -p m$i/out; echo $i >m$i/out/$i\" & jobs+=($!); done;"
     "for job in ${jobs[@]}; do wait $job; done; bigdir check data.bigdir");
  EXPECT_EQ(
      sh("bigdir cat data.bigdir:/out/{1,2,3,4}; ls -d data.bigdir.branch* 2>/dev/null || true"),
      "1\n2\n3\n4\n");
  EXPECT_THAT(sh("bigdir info --json data.bigdir"), HasSubstr("\"clones\":[]"));
}

TEST_F(CloneVerbs, AnEncryptedVolumeTakesMergesThroughItsInbox) {
  // Bytes that are not text are hashed quickly.
  const std::string key = "export BIGDIR_KEY_FILE=key; ";
  sh(key + "printf '\\377%.0s' {1..32} >key; bigdir create --encrypt secret");
  mount("-o key_file=key secret");
  sh(key +
     "head -c 1M /dev/urandom >in/large; bigdir clone secret job; bigdir import in job:/;"
     "bigdir merge job secret");
  unmount();
  EXPECT_THAT(refusal("bigdir ls job:/ </dev/null"), HasSubstr("key"));
  sh(key + "bigdir check secret; bigdir cat secret:/large | cmp - in/large");
}

TEST_F(CloneVerbs, AFamilyCanMoveTogetherAndACopyStandsAlone) {
  sh("mkdir a; bigdir import in data.bigdir:/; mv data.bigdir a; bigdir clone a/data.bigdir a/job;"
     "mv a b; bigdir copy b/job alone; bigdir import in b/job:/own; rm b/data.bigdir");
  EXPECT_THAT(refusal("bigdir ls b/job:/"), HasSubstr("is gone"));
  EXPECT_EQ(sh("bigdir check alone >/dev/null; bigdir cat alone:/file"), "new\n");
  EXPECT_EQ(Process("bigdir salvage b/job rescued").wait().code, 4);
  EXPECT_EQ(sh("bigdir cat rescued:/own/file"), "new\n");
}

TEST_F(CloneVerbs, KilledMergesAreAllOrNothing) {
  sh("for i in $(seq 40); do echo $i >in/$i; done; head -c 3M /dev/urandom >in/large");
  // Whenever the kill comes, the same must hold.
  sh(R"(for job in 1 2 3; do bigdir clone data.bigdir c$job; bigdir import in c$job:/$job; done
        for job in 1 2 3; do timeout -s KILL 0.0$((2 * job)) bigdir merge c$job data.bigdir & done
        wait
        bigdir compact data.bigdir
        for job in 1 2 3; do
          if bigdir export data.bigdir:/$job seen$job; then diff -r in seen$job; fi
          bigdir merge c$job data.bigdir
          bigdir export data.bigdir:/$job out$job
          diff -r in out$job
        done
        bigdir check data.bigdir)");
  EXPECT_THAT(sh("bigdir info data.bigdir"), Not(HasSubstr("clone")));
}

TEST_F(CloneVerbs, AnInboxThatOthersMayWriteIsNotUsed) {
  mount("data.bigdir");
  sh("mkdir -m 777 data.bigdir.inbox");
  EXPECT_THAT(refusal("bigdir clone data.bigdir job"), HasSubstr("may not write the volume"));
  sh("test ! -e job");
}

}  // namespace
}  // namespace bigdir::test
