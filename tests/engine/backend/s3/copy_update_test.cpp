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

TEST_F(CopyUpdate, RefusesASourceThatWentAnotherWayFromTheSameFile) {
  const auto add = [&](SimDisk& disk, const std::string& name) {
    const OpenVolume writer = must(open_sim_volume(disk, tiny_options(), environment_));
    must(store(writer, name, noise(++changes_, 5000)));
    must(writer.fs->close());
  };
  add(*file_, "a");
  const std::shared_ptr<SimDisk> restored = SimDisk::holding(file_->contents());
  add(*file_, "b");
  const auto bucket = std::make_shared<BucketDisk>();
  copy(*file_, *bucket);
  copy(*file_, *backup_);
  // After the first, both have made as many commits and checkpoints.
  for (const char* name : {"c", "d"}) {
    add(*restored, name);
    for (SimDisk* target : {static_cast<SimDisk*>(bucket.get()), backup_.get()}) {
      const Status updated = update(*restored, *target);
      ASSERT_FALSE(updated.ok()) << name;
      EXPECT_THAT(updated.error().message(), HasSubstr("changes that the source lacks"));
      EXPECT_EQ(digest(*target), digest(*file_));
    }
  }
}

TEST_F(CopyUpdate, GoesOnAfterAWriterHasOnlyLookedAtTheCopy) {
  // The copy gets a log, dead space, names without a stored index, and files that are to be freed.
  change(*file_, 12);
  {
    const OpenVolume writer = must(open_sim_volume(*file_, tiny_options(), environment_));
    for (int i = 0; i < 70; ++i) {
      const Ino dir = must(add_directory(*writer.fs, kRootIno, "dir" + std::to_string(i)));
      must(add_file(*writer.fs, dir, "file"));
    }
    must(writer.fs->lookup({}, kRootIno, "0"));
    must(unlink(writer, "0"));
    must(writer.fs->sync(kRootIno));
  }
  const auto bucket = std::make_shared<BucketDisk>();
  copy(*file_, *bucket);
  copy(*bucket, *backup_);
  const uint64_t copied = digest(*backup_);
  change(*file_, 1);
  for (SimDisk* target : {static_cast<SimDisk*>(bucket.get()), backup_.get()}) {
    {
      const OpenVolume writer = must(open_sim_volume(*target, tiny_options(), environment_));
      EXPECT_EQ(must(digest_of(*writer.fs)), copied);
      EXPECT_EQ(must(writer.fs->totals({}, kRootIno)).directories, 71);
      must(writer.volume->maintenance().hold([](std::string_view) { return Status(); }));
      pass(std::chrono::seconds(60));
      writer.volume->run_background_work();
      must(writer.fs->close());
    }
    EXPECT_EQ(digest(*target), copied);
    must(update(*file_, *target));
    EXPECT_EQ(digest(*target), digest(*file_));
  }
}

TEST_F(CopyUpdate, ACopyFreesWhatWasRemovedBeforeItOnceThatIsAskedFor) {
  {
    const OpenVolume writer = must(open_sim_volume(*file_, tiny_options(), environment_));
    must(store(writer, "open", "bytes"));
    must(writer.fs->lookup({}, kRootIno, "open"));
    must(unlink(writer, "open"));
    must(writer.fs->sync(kRootIno));
  }
  copy(*file_, *backup_);
  const OpenVolume writer = must(open_sim_volume(*backup_, tiny_options(), environment_));
  EXPECT_EQ(writer.stat("space.inodes"), 2);
  must(writer.fs->reclaim([](uint64_t) { return Status(); }));
  EXPECT_EQ(writer.stat("space.inodes"), 1);
  must(writer.fs->close());
  digest(*backup_);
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
