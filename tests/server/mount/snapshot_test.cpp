#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;

class SnapshotVerb : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (!IsSkipped() && !HasFailure()) mount("--create data.bigdir");
  }
};

TEST_F(SnapshotVerb, KeepsWhatWasNotYetSyncedAndStaysWhileTheWriterGoesOn) {
  sh("head -c 9M /dev/urandom | tee expected >mnt/file; bigdir snapshot create mnt then");
  Mounted old("-o snapshot=then data.bigdir", "old");
  sh("for i in 1 2 3; do head -c 9M /dev/urandom >mnt/file; bigdir snapshot create mnt $i;"
     "bigdir snapshot delete mnt $i; done; touch mnt/new");
  EXPECT_EQ(sh("cmp expected old/file; ls old"), "file\n");
  EXPECT_THAT(sh("! touch old/new 2>&1"), HasSubstr("Read-only"));
  EXPECT_THAT(refusal("bigdir snapshot create old other"), HasSubstr("only the writer"));
  EXPECT_THAT(refusal("bigdir snapshot delete mnt then"), HasSubstr("'then' is in use"));
  old.unmount();
  sh("bigdir snapshot delete mnt then");
}

TEST_F(SnapshotVerb, TakesAMountpointOrAVolumeMountedOrNot) {
  sh("bigdir snapshot create mnt a; bigdir snapshot create data.bigdir b");
  EXPECT_EQ(sh("bigdir snapshot list data.bigdir"), sh("bigdir snapshot list mnt"));
  unmount();
  sh("bigdir snapshot create data.bigdir c; bigdir snapshot delete data.bigdir b");
  EXPECT_THAT(sh("bigdir snapshot list data.bigdir"),
              MatchesRegex("a\t[0-9-]{10}T[0-9:]{8}Z\t.*B\nc\t.*Z\t0 B\n"));
  EXPECT_EQ(sh("bigdir snapshot list --json data.bigdir | python3 -c "
               "'import json, sys; print([s[\"name\"] for s in json.load(sys.stdin)])'"),
            "['a', 'c']\n");
}

TEST_F(SnapshotVerb, DeletingOneGivesItsSpaceBack) {
  sh("head -c 60M /dev/urandom >mnt/file; bigdir snapshot create mnt then; rm mnt/file");
  unmount();
  const auto mebibytes = [] { return std::stoi(sh("du -m data.bigdir")); };
  EXPECT_GE(mebibytes(), 60);
  sh("bigdir snapshot delete data.bigdir then");
  EXPECT_LT(mebibytes(), 20);  // Some is held in reserve.
}

TEST_F(SnapshotVerb, ListsWhatEachAloneHoldsAndPrunesTheOldest) {
  sh("head -c 3M /dev/urandom >mnt/file; bigdir snapshot create mnt a; rm mnt/file;"
     "bigdir snapshot create mnt b; bigdir snapshot create mnt c");
  EXPECT_EQ(sh("bigdir snapshot list mnt | head -1 | cut -f3 | cut -c1"), "3\n");
  EXPECT_EQ(sh("bigdir snapshot prune mnt --keep 1"), "a\nb\n");
  EXPECT_EQ(sh("bigdir snapshot prune mnt --keep 1; bigdir snapshot list mnt | cut -f1"), "c\n");
}

TEST_F(SnapshotVerb, ChangesAreListedBackedUpAndRolledBack) {
  sh("mkdir mnt/dir; echo old | tee mnt/dir/file >mnt/other; bigdir snapshot create mnt then;"
     "bigdir copy --update mnt backup.bigdir; echo new >mnt/dir/file; mv mnt/other mnt/$'a\\nb'");
  const std::string changes = "R\t/other\t$'/a\\nb'\nM\t/dir/file\n";
  EXPECT_EQ(sh("bigdir diff mnt then"), changes);
  EXPECT_EQ(sh("bigdir copy --update mnt backup.bigdir; bigdir diff backup.bigdir then"), changes);
  EXPECT_THAT(refusal("bigdir snapshot rollback mnt then"), HasSubstr("unmount it"));
  unmount();
  sh("bigdir snapshot rollback data.bigdir then /dir");
  EXPECT_EQ(sh("bigdir cat data.bigdir:/dir/file data.bigdir:/$'a\\nb'"), "old\nold\n");
  sh("bigdir check --repair backup.bigdir");  // That is no change while nothing is wrong.
  sh("bigdir snapshot rollback data.bigdir then; bigdir copy --update data.bigdir backup.bigdir");
  EXPECT_EQ(sh("bigdir check backup.bigdir >/dev/null; bigdir diff --json backup.bigdir then"), "");
}

TEST_F(SnapshotVerb, MistakesAreNamed) {
  sh("bigdir snapshot create mnt one; mkdir other");
  const std::pair<const char*, const char*> mistakes[] = {
      {"snapshot create mnt one", "already a snapshot named 'one'"},
      {"snapshot create mnt a,b", "can have only"},
      {"snapshot create mnt ''", "1 to 255 bytes"},
      {"snapshot create mnt", "NAME is required"},
      {"snapshot delete mnt two", "no snapshot named 'two'"},
      {"snapshot undo mnt one", "unknown action 'undo'"},
      {"snapshot prune mnt", "needs --keep"},
      {"diff mnt two", "no snapshot named 'two'"},
      {"snapshot list mem:", "not a volume"},
      {"mount -o snapshot=two data.bigdir other", "no snapshot named 'two'"},
      {"copy other copy.bigdir", "not a volume"}};
  for (const auto& [command, message] : mistakes) {
    EXPECT_THAT(refusal(std::string("bigdir ") + command), HasSubstr(message)) << command;
  }
}

TEST_F(SnapshotVerb, AMountedVolumeIsCheckedCopiedAndCompacted) {
  sh(R"(echo kept >mnt/kept; head -c 8M /dev/urandom >mnt/large; bigdir snapshot create mnt old
        rm mnt/large; bigdir snapshot create mnt new; bigdir snapshot delete mnt old)");
  EXPECT_THAT(sh("bigdir check mnt"), HasSubstr("no problems; 1 file"));
  EXPECT_THAT(sh("bigdir info data.bigdir"), HasSubstr("snapshots    1"));
  sh("bigdir compact mnt; bigdir copy mnt copy.bigdir; echo later >mnt/kept");
  EXPECT_EQ(sh("bigdir check copy.bigdir >/dev/null; bigdir cat copy.bigdir:/kept"), "kept\n");
  EXPECT_LT(std::stoi(sh("du -k copy.bigdir")), 1024);
}

}  // namespace
}  // namespace bigdir::test
