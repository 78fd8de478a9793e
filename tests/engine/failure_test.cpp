#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;
using Failure = VolumeTest;

TEST_F(Failure, AFailedSyncTurnsTheVolumeReadOnlyAndSaysSo) {
  create();
  const Ino file = must(add_file(fs(), kRootIno, "file", "accepted"));
  disk_->set_hook([](DiskOp op) { return op == DiskOp::kSync ? Status(Error(EIO)) : Status(); });
  EXPECT_EQ(fs().sync(file).code(), EIO);
  disk_->set_hook(nullptr);

  EXPECT_TRUE(log_.mentions("the volume is now read-only"));
  EXPECT_EQ(fs().sync(file).code(), EIO);
  EXPECT_EQ(fs().write({}, file, 0, "refused").code(), EROFS);
  std::string read(8, '?');
  must(fs().read(file, 0, read));
  EXPECT_EQ(read, "accepted");
  EXPECT_EQ(fs().close().code(), EIO);
}

TEST_F(Failure, ATruncatedCopyIsNamedAsSuch) {
  for (const Ending ending : {Ending::kClosed, Ending::kKilled}) {
    const std::string whole = must(make_sample_volume(ending))->contents();
    for (size_t size = 100; size < whole.find_last_not_of('\0'); size += 7001) {
      const std::shared_ptr<SimDisk> part = SimDisk::holding(whole.substr(0, size));
      // After a kill, the file may end with slots that were free.
      if (ending == Ending::kKilled && size > whole.rfind("pipe") && verify_sim_volume(*part).ok())
        break;
      const auto opened = open_sim_volume(*part, options_, environment_);
      ASSERT_FALSE(opened.ok()) << size;
      EXPECT_THAT(opened.error().message(), HasSubstr("truncated"));
    }
  }
}

TEST_F(Failure, DamageToAnyOneCopyOfTheSuperblockCostsNothing) {
  for (const Ending ending : {Ending::kClosed, Ending::kKilled}) {
    for (uint64_t copy = 0; copy < 4; ++copy) {
      disk_ = must(make_sample_volume(ending));
      disk_->flip_bit(copy * kSectorBytes + 40, 0);
      EXPECT_THAT(must(check_sim_volume(*disk_)).notes, testing::Contains(HasSubstr("spare copy")));
      mount();
      EXPECT_TRUE(ino_at(fs(), "pipe").ok());
      unmount();
      EXPECT_THAT(must(check_sim_volume(*disk_)).notes, testing::IsEmpty());
    }
  }
}

TEST_F(Failure, LosingBothCopiesOfACheckpointsSuperblockCostsNothing) {
  for (const uint64_t first_copy : {0, 2}) {
    create();
    must(add_file(fs(), kRootIno, "file", noise(1, 100'000)));
    for (int turn = 0; turn < 3; ++turn) {
      must(add_file(fs(), kRootIno, std::to_string(turn), noise(turn, 40'000)));
      must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
    }
    open_ = {};
    for (const uint64_t copy : {first_copy, first_copy + 1})
      disk_->flip_bit(copy * kSectorBytes + 40, 0);
    must(verify_sim_volume(*disk_));
    mount();
    EXPECT_TRUE(ino_at(fs(), "2").ok());
  }
}

TEST_F(Failure, DamageToTheLastLogBlockIsNotTakenForATornTail) {
  disk_ = must(make_sample_volume(Ending::kKilled));
  for (int copy = 0; copy < 2; ++copy) disk_->flip_bit(disk_->contents().rfind("pipe"), 0);
  const Result<OpenVolume> opened = open_sim_volume(*disk_, options_, environment_);
  ASSERT_EQ(opened.code(), EIO);
  EXPECT_THAT(opened.error().message(), HasSubstr("bigdir salvage"));
}

TEST_F(Failure, ATransactionThatNeedsMoreNodesThanTheCacheHoldsStillEnds) {
  options_.tuning.node_bytes = 64;
  options_.tuning.cache_bytes = 0;
  create();
  Ino deepest = kRootIno;
  for (int depth = 0; depth < 400; ++depth) deepest = must(add_directory(fs(), deepest, "d"));
  must(add_directory(fs(), kRootIno, "moved"));
  remount();
  must(fs().rename({}, {kRootIno, "moved", deepest, "moved"}));
}

}  // namespace
}  // namespace bigdir::test
