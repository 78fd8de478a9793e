#include "engine/copy.h"

#include "base/hash.h"
#include "engine/backend/s3/bucket_test.h"
#include "fs/conformance/operations/generator.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class VolumeCopy : public BucketTest {
 protected:
  // Leaves a snapshot, dead segments, and a log that no checkpoint has merged.
  void fill(SimDisk& disk) {
    const OpenVolume writer = must(open_sim_volume(disk, tiny_options(), environment_));
    size_t count = 0;
    for (const Operation& operation : random_operations({.operations = 500})) {
      (void)run(writer, operation);
      if (++count == 250) must(writer.volume->snapshots().create("half"));
    }
    must(store(writer, "last", "in the log"));
  }

  Status copy(SimDisk& from, SimDisk& to) {
    return copy_volume(*TRY(from.open_backend(OpenMode::kRead, environment_)),
                       *TRY(to.create_backend(environment_)), environment_);
  }

  uint64_t digest(SimDisk& disk, const std::string& snapshot = "") {
    return must(digest_of(
        *must(open_sim_volume(disk, {.read_only = true, .snapshot = snapshot}, environment_)).fs));
  }

  void expect_sound_copy(SimDisk& from, SimDisk& to) {
    must(verify_sim_volume(to));
    EXPECT_EQ(digest(to), digest(from));
    EXPECT_EQ(digest(to, "half"), digest(from, "half"));
    const std::shared_ptr<SimDisk> image = to.crash(1);
    const OpenVolume writer = must(open_sim_volume(*image, tiny_options(), environment_));
    must(store(writer, "more", std::string(100'000, 'm')));
    must(writer.fs->close());
    must(verify_sim_volume(*image));
  }
};

TEST_F(VolumeCopy, GoesFromAFileToABucketAndToAnother) {
  const std::shared_ptr<SimDisk> file = must(make_sim_volume(kTinyVolume, environment_));
  fill(*file);
  const auto first = std::make_shared<BucketDisk>();
  const auto second = std::make_shared<BucketDisk>();
  must(copy(*file, *first));
  must(copy(*first, *second));
  expect_sound_copy(*file, *second);
}

TEST_F(VolumeCopy, GoesFromABucketToAFileBesideTheWriter) {
  fill(*disk_);
  const OpenVolume writer = open_writer();
  const auto file = std::make_shared<SimDisk>();
  must(copy(*disk_, *file));
  expect_sound_copy(*disk_, *file);
}

TEST_F(VolumeCopy, OneThatFailsLeavesNoVolumeAndNoSegments) {
  fill(*disk_);
  for (const std::string& name : bucket().names()) {
    if (checksum(name) % 4 == 0 && name.find('/') != std::string::npos) bucket().erase(name);
  }
  const auto target = std::make_shared<BucketDisk>();
  EXPECT_THAT(copy(*disk_, *target).error().message(), testing::HasSubstr("is missing"));
  EXPECT_EQ(target->open_backend(OpenMode::kRead, environment_).code(), ENOENT);
  EXPECT_LT(target->bucket->stored_bytes(), 500U);
}

TEST_F(VolumeCopy, OneThatWasKilledCanBeRunAgainAndLeavesNoLitter) {
  fill(*disk_);
  const auto target = std::make_shared<BucketDisk>();
  int requests_left = 9;
  target->set_hook([&](DiskOp) { return requests_left-- > 0 ? Status() : Error(ECANCELED); });
  EXPECT_FALSE(copy(*disk_, *target).ok());
  target->set_hook(nullptr);
  target->bucket->pass(1min);
  must(copy(*disk_, *target));
  expect_sound_copy(*disk_, *target);

  const auto undisturbed = std::make_shared<BucketDisk>();
  must(copy(*disk_, *undisturbed));
  EXPECT_EQ(target->bucket->names().size(), undisturbed->bucket->names().size());
}

}  // namespace
}  // namespace bigdir::test
