#include <random>

#include "fs/conformance/operations/files.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

class SpaceOfAVolume : public VolumeTest {
 protected:
  static constexpr uint64_t kSegmentBytes = 128 * kKiB;

  void SetUp() override { options_ = {.tuning = {.threads = false}}; }
  void TearDown() override {
    unmount();
    must(verify_sim_volume(*disk_));
  }

  void create_with_cap(uint64_t cap_bytes, bool compress = false) {
    create({.cap_bytes = cap_bytes, .compress = compress, .segment_bytes = kSegmentBytes});
  }
  Ino add_large_file(std::string_view name, uint64_t bytes) {
    const Ino file = must(add_file(fs(), kRootIno, name));
    for (uint64_t at = 0; at < bytes; at += chunk_.size()) must(fs().write({}, file, at, chunk_));
    return file;
  }
  void fill() {
    const Ino file = must(add_file(fs(), kRootIno, "filler"));
    for (uint64_t at = 0; fs().write({}, file, at, chunk_).ok();) at += chunk_.size();
  }
  uint64_t free_bytes() { return must(fs().usage()).free_bytes; }

  const std::string chunk_ = noise(1, 64 * kKiB);
};

TEST_F(SpaceOfAVolume, ALargeUsageTableTakesItsMemoryFromTheCachesAndIndexes) {
  create_with_cap(0);
  add_large_file("large", 8 * kMiB);
  options_.tuning.cache_bytes = 4 * kKiB;
  options_.dirhash_max_bytes = 16 * kKiB;
  remount();
  EXPECT_THAT(open_.stat("dirhash.limit_bytes"),
              testing::AllOf(testing::Gt(12 * kKiB), testing::Lt(15 * kKiB)));
  EXPECT_FALSE(log_.mentions("more than memory="));
  options_.dirhash_max_bytes = kKiB;
  remount();
  EXPECT_TRUE(log_.mentions("more than memory="));
}

TEST_F(SpaceOfAVolume, ACapBelowWhatIsStoredStopsGrowthButNotDeletes) {
  create_with_cap(0);
  for (const char* name : {"a", "b", "c"}) add_large_file(name, 4 * kMiB);
  options_.cap_bytes = kMinCapBytes;
  remount();
  for (const char* name : {"a", "b"}) {
    EXPECT_EQ(add_file(fs(), kRootIno, "new").code(), ENOSPC);
    must(fs().unlink({}, kRootIno, name));
  }
  add_large_file("new", kMiB);
  fill();
  must(engine().writer()->checkpoint());
  EXPECT_LE(open_.stat("space.segment_bytes"), kMinCapBytes);
}

TEST_F(SpaceOfAVolume, TheUsageTableTakesItsMemoryFromTheNodeCache) {
  create_with_cap(0);
  const uint64_t when_empty = open_.stat("cache.limit_bytes");
  add_large_file("large", 20 * kSegmentBytes);
  must(engine().writer()->checkpoint());
  EXPECT_LT(open_.stat("cache.limit_bytes"), when_empty - 20 * sizeof(Segment));
}

TEST_F(SpaceOfAVolume, OverwritesReadNoLeavesWhileThereIsSpace) {
  create_with_cap(0);
  const Ino file = add_large_file("large", 16 * kMiB);
  remount();
  const auto overwrite = [&](uint64_t at) { must(fs().write({}, file, at, noise(at, 4096))); };
  overwrite(0);
  const uint64_t reads = open_.stat("backend.reads");
  for (uint64_t at = 0; at < 16 * kMiB; at += 8 * chunk_.size()) overwrite(at);
  EXPECT_EQ(open_.stat("backend.reads"), reads);
}

TEST_F(SpaceOfAVolume, WhatADeleteFreesShowsAtOnce) {
  create_with_cap(kMinCapBytes);
  const uint64_t when_empty = free_bytes();
  const Ino file = add_large_file("large", 4 * kMiB);
  must(fs().sync(file));
  EXPECT_LT(free_bytes(), when_empty - 3 * kMiB);
  must(fs().set_attr({}, file, {.size = 2 * kMiB}));
  EXPECT_GT(free_bytes(), when_empty - 2 * kMiB - kSegmentBytes);
  must(fs().unlink({}, kRootIno, "large"));
  EXPECT_GT(free_bytes(), when_empty - kSegmentBytes);
}

TEST_F(SpaceOfAVolume, ScatteredDeletesOnAFullVolumeShareTheirCheckpoints) {
  create_with_cap(16 * kMiB);
  std::vector<std::string> names;
  for (int i = 0; i < 10'000; ++i) {
    must(add_file(fs(), kRootIno, names.emplace_back(std::to_string(i)), chunk_.substr(0, 1000)));
  }
  fill();
  std::ranges::shuffle(names, std::mt19937_64(1));
  const uint64_t before = open_.stat("checkpoint.count");
  for (size_t i = 0; i < 1000; ++i) must(fs().unlink({}, kRootIno, names[i]));
  EXPECT_LT(open_.stat("checkpoint.count") - before, 20);
}

TEST_F(SpaceOfAVolume, WhatWasAllocatedCanBeWrittenOnceTheVolumeIsFull) {
  for (const bool compress : {false, true}) {
    create_with_cap(kMinCapBytes, compress);
    const Ino file = must(add_file(fs(), kRootIno, "file", "short"));
    EXPECT_EQ(fs().fallocate({}, file, 0, 0, kMinCapBytes).code(), ENOSPC);
    EXPECT_EQ(must(fs().get_attr(file)).size, 5);
    must(fs().fallocate({}, file, 0, 0, 3 * kMiB));
    must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
    remount();
    fill();
    for (uint64_t at = 0; at < 3 * kMiB; at += chunk_.size())
      must(fs().write({}, file, at, chunk_));
    must(fs().set_attr({}, file, {.mode = 0600}));
    EXPECT_EQ(fs().write({}, file, 3 * kMiB, noise(2, kMiB)).code(), ENOSPC);
    must(fs().sync(file));
    EXPECT_LE(disk_->allocated_bytes(), kMinCapBytes);
  }
}

TEST_F(SpaceOfAVolume, CleaningCompressedPagesKeepsToTheDirtyLimit) {
  options_.dirty_bytes = 256 * kKiB;
  create_with_cap(0, /*compress=*/true);
  for (int i = 0; i < 120; ++i) {
    must(add_file(fs(), kRootIno, std::to_string(i), std::string(100 * kKiB, 'x')));
  }
  must(engine().writer()->checkpoint());
  for (int i = 0; i < 120; i += 2) must(fs().unlink({}, kRootIno, std::to_string(i)));
  uint64_t most = 0;
  disk_->set_hook([&](DiskOp op) {
    if (op == DiskOp::kWrite) most = std::max(most, open_.stat("dirty.bytes"));
    return Status();
  });
  must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
  disk_->set_hook(nullptr);
  EXPECT_GT(open_.stat("space.cleaned_bytes"), 0);
  EXPECT_LE(most, 2 * *options_.dirty_bytes);
}

TEST_F(SpaceOfAVolume, CompactErasesTheNamesAndBytesOfDeletedFiles) {
  for (const bool makes_holes : {true, false}) {
    create_with_cap(0);
    disk_->set_hook([makes_holes](DiskOp op) {
      return op == DiskOp::kPunch && !makes_holes ? Status(Error(EOPNOTSUPP)) : Status();
    });
    // Among live data, and in slots that are then used again for less.
    std::string secrets;
    while (secrets.size() < kMiB) secrets += "secret";
    must(add_file(fs(), kRootIno, "a small secret", "secret"));
    add_large_file("kept", kMiB);
    must(add_file(fs(), kRootIno, "a large secret", secrets));
    must(engine().writer()->checkpoint());
    for (const char* name : {"a small secret", "a large secret"})
      must(fs().unlink({}, kRootIno, name));
    must(engine().writer()->checkpoint());
    must(add_file(fs(), kRootIno, "later", "bytes"));
    remount();
    ASSERT_NE(disk_->contents().find("secret"), std::string::npos);
    must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
    EXPECT_EQ(disk_->contents().find("secret"), std::string::npos);
  }
}

TEST_F(SpaceOfAVolume, CompactShortensTheFileOnAHostThatMakesNoHoles) {
  create_with_cap(0);
  disk_->set_hook(
      [](DiskOp op) { return op == DiskOp::kPunch ? Status(Error(EOPNOTSUPP)) : Status(); });
  add_large_file("old", 10 * kMiB);
  must(engine().writer()->checkpoint());
  add_large_file("new", kMiB);
  must(fs().unlink({}, kRootIno, "old"));
  remount();
  must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
  remount();
  EXPECT_LT(disk_->contents().size(), 3 * kMiB);
  EXPECT_EQ(must(read_file(fs(), at("new"), kMiB - chunk_.size(), kMiB)), chunk_);
}

}  // namespace
}  // namespace bigdir::test
