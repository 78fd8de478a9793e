#include "engine/backend/s3/bucket_test.h"
#include "engine/copy.h"
#include "engine/displacement.h"
#include "fs/posix/posix.h"
#include "fs/volume/rig/sample.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

class CopyUpdate : public BucketTest {
 protected:
  std::unique_ptr<Backend> open(SimDisk& disk, OpenMode mode) {
    return must(
        allow_for_displacement(must(disk.open_backend(mode, environment_)), mode, environment_));
  }
  void copy(SimDisk& from, SimDisk& to) {
    must(copy_volume(*open(from, OpenMode::kRead), *must(to.create_backend(environment_)),
                     environment_));
  }
  Status update(SimDisk& from, SimDisk& to) {
    return update_copy(*open(from, OpenMode::kRead), *open(to, OpenMode::kWrite), environment_);
  }

  // Replaces some files, in several checkpoints, so that slots are freed and used again.
  void change(SimDisk& disk, int files = 6) {
    const OpenVolume writer = must(open_sim_volume(disk, tiny_options(), environment_));
    for (int i = 0; i < files; ++i) {
      (void)unlink(writer, std::to_string(i));
      must(writer.volume->engine().writer()->checkpoint());
      must(store(writer, std::to_string(i), noise(++changes_, 30'000)));
    }
    must(writer.fs->close());
  }

  // It also checks the volume.
  uint64_t digest(SimDisk& disk) {
    EXPECT_EQ(must(check_volume(*open(disk, OpenMode::kRead))).problem_count, 0);
    auto volume = must(open_volume(open(disk, OpenMode::kRead), {.read_only = true}, environment_));
    return must(digest_of(*must(open_posix(std::move(volume), {}, environment_))));
  }

  const std::shared_ptr<SimDisk> file_ = must(make_sim_volume(kTinyVolume, environment_));
  const std::shared_ptr<SimDisk> backup_ = std::make_shared<SimDisk>();
  uint64_t changes_ = 0;
};

TEST_F(CopyUpdate, GoesFromAFileThroughABucketToAFile) {
  const auto bucket = std::make_shared<BucketDisk>();
  change(*file_);
  copy(*file_, *bucket);
  copy(*bucket, *backup_);
  for (int round = 0; round < 2; ++round) {
    change(*file_, 3);
    must(update(*file_, *bucket));
    must(update(*bucket, *backup_));
    EXPECT_EQ(digest(*backup_), digest(*file_));
  }
  const auto fresh = std::make_shared<BucketDisk>();
  copy(*file_, *fresh);
  EXPECT_EQ(bucket->bucket->names().size(), fresh->bucket->names().size());
  change(*backup_, 1);
  digest(*backup_);
}

TEST_F(CopyUpdate, SendsTheNewEndOfASegmentThatAWriterIsStillFilling) {
  const auto bucket = std::make_shared<BucketDisk>();
  const OpenVolume writer = must(open_sim_volume(*file_, tiny_options(), environment_));
  must(store(writer, "first", "1"));
  copy(*file_->crash(1), *bucket);
  copy(*file_->crash(1), *backup_);
  must(store(writer, "second", "2"));
  const std::shared_ptr<SimDisk> later = file_->crash(1);
  for (SimDisk* target : {static_cast<SimDisk*>(bucket.get()), backup_.get()}) {
    must(update(*later, *target));
    EXPECT_EQ(digest(*target), digest(*later));
  }
}

TEST_F(CopyUpdate, WritesLittleForASmallChange) {
  change(*file_, 20);
  copy(*file_, *backup_);
  change(*file_, 1);
  const std::unique_ptr<Backend> target = open(*backup_, OpenMode::kWrite);
  must(update_copy(*open(*file_, OpenMode::kRead), *target, environment_));
  Stats stats;
  target->report(stats);
  EXPECT_LT(stats["backend.written_bytes"], 20 * 30'000 / 3);
}

TEST_F(CopyUpdate, ACrashLeavesTheEarlierStateOrTheNewOneThoughSlotsAreReused) {
  change(*file_, 3);
  copy(*file_, *backup_);
  const uint64_t earlier = digest(*backup_);
  change(*file_, 3);
  const uint64_t later = digest(*file_);

  std::vector<std::shared_ptr<SimDisk>> images;
  backup_->set_hook([&](DiskOp op) {
    if (op == DiskOp::kSync) images.push_back(backup_->crash(images.size()));
    return Status();
  });
  must(update(*file_, *backup_));
  std::set<uint64_t> found;
  int displaced = 0;
  for (const std::shared_ptr<SimDisk>& image : images) {
    const std::string superblock = must(must(read_sim_backend(*image))->read_superblock());
    displaced += must(decode_superblock(superblock)).displacement != Displacement() ? 1 : 0;
    found.insert(digest(*image));
    must(update(*file_, *image));
    EXPECT_EQ(digest(*image), later);
    must(verify_sim_volume(*image));
  }
  EXPECT_EQ(found, (std::set{earlier, later}));
  EXPECT_GT(displaced, 0);
}

TEST_F(CopyUpdate, RefusesATargetThatItWouldLoseSomethingOf) {
  const auto complaint = [&](SimDisk& from, SimDisk& to) {
    const uint64_t before = digest(to);
    const Status updated = update(from, to);
    EXPECT_EQ(digest(to), before);
    return updated.ok() ? "" : updated.error().message();
  };
  change(*file_, 1);
  const auto older = std::make_shared<SimDisk>();
  copy(*file_, *older);
  change(*file_, 1);
  copy(*file_, *backup_);
  EXPECT_THAT(complaint(*disk_, *backup_), HasSubstr("a copy of another volume"));
  EXPECT_THAT(complaint(*backup_, *file_), HasSubstr("is not a copy"));
  EXPECT_THAT(complaint(*older, *backup_), HasSubstr("newer than the source"));
  change(*older, 4);
  EXPECT_THAT(complaint(*older, *backup_), HasSubstr("changes that the source lacks"));
  EXPECT_THAT(complaint(*file_, *older), HasSubstr("changes of its own"));
}

TEST_F(CopyUpdate, GoesOnFromAVolumeThatWasRestoredFromTheCopy) {
  change(*file_, 1);
  copy(*file_, *backup_);
  change(*backup_, 0);  // Looking at it is no change.
  const auto restored = std::make_shared<SimDisk>();
  copy(*backup_, *restored);
  for (int round = 0; round < 2; ++round) {
    change(*restored, 2);
    must(update(*restored, *backup_));
    EXPECT_EQ(digest(*backup_), digest(*restored));
  }
}

}  // namespace
}  // namespace bigdir::test
