#include <random>

#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

enum class Limit : uint8_t { kCap, kHost };

// With the sizes that are shipped, but for that of a segment.
class FullVolume : public VolumeTest,
                   public testing::WithParamInterface<std::tuple<Limit, size_t>> {
 protected:
  static constexpr uint64_t kLimitBytes = kMinCapBytes;

  void SetUp() override {
    options_ = {.tuning = {.threads = false}};
    const bool capped = std::get<Limit>(GetParam()) == Limit::kCap;
    create({.cap_bytes = capped ? kLimitBytes : 0, .segment_bytes = 128 * kKiB});
    if (!capped) disk_->set_capacity(kLimitBytes);
  }

  void TearDown() override {
    unmount();
    must(verify_sim_volume(*disk_));
    EXPECT_FALSE(log_.mentions("read-only"));
  }

  // Empty files get names that do not compress, or it would take very many to fill the volume.
  std::string name_of(size_t file) const {
    std::string name = noise(file, contents_.empty() ? 80 : 0);
    for (char& c : name) c = static_cast<char>('0' + (c & 63));
    name.resize(200, 'n');
    return std::to_string(file) + name;
  }

  // Adds files until there is no space, and returns how many it added. The last may be empty.
  size_t fill() {
    const size_t before = files_.size();
    for (;; ++next_) {
      const Result<Ino> made = add_file(fs(), kRootIno, name_of(next_), contents_);
      if (made.ok() || ino_at(fs(), name_of(next_)).ok()) files_.push_back(next_);
      if (made.ok()) continue;
      EXPECT_EQ(made.code(), ENOSPC) << made.error().message();
      ++next_;
      return files_.size() - before;
    }
  }

  // The first are chosen at random, which frees space most slowly. Stops at the first failure.
  Status remove(size_t count) {
    constexpr size_t kScattered = 400;
    std::ranges::shuffle(files_, random_);
    if (count > kScattered) std::sort(files_.begin(), files_.end() - kScattered);
    for (; count > 0; --count, files_.pop_back())
      TRY(fs().unlink({}, kRootIno, name_of(files_.back())));
    return {};
  }

  const std::string contents_ = noise(1, std::get<size_t>(GetParam()));
  std::vector<size_t> files_;
  size_t next_ = 0;
  std::mt19937_64 random_{1};
};

TEST_P(FullVolume, KeepsWhatItAcceptedThroughACrash) {
  const size_t count = fill();
  EXPECT_GT(count * (contents_.size() + 250), kLimitBytes * 2 / 3);
  must(fs().sync(kRootIno));
  EXPECT_LE(disk_->allocated_bytes(), kLimitBytes);
  open_ = {};
  disk_ = disk_->crash(1);
  mount();
  std::string read(contents_.size(), '?');
  for (size_t file = 0; file + 1 < count; ++file) {
    must(fs().read(at(name_of(file)), 0, read));
    ASSERT_TRUE(read == contents_) << file;
  }
  must(remove(count));
}

TEST_P(FullVolume, HasItsSpaceAgainAsSoonAsFilesAreDeleted) {
  const size_t count = fill();
  remount();
  for (const size_t share : {count / 8, count / 2}) {
    must(remove(share));
    EXPECT_GE(fill() + count / 20 + 1, share);
  }
  must(remove(files_.size()));
  EXPECT_GE(fill() + count / 20 + 1, count);
}

TEST_P(FullVolume, CanBeEmptiedWithASyncAfterEachDelete) {
  fill();
  for (int i = 0; i < 300 && !files_.empty(); ++i) {
    must(remove(1));
    must(fs().sync(kRootIno));
  }
  EXPECT_LE(disk_->allocated_bytes(), kLimitBytes);
}

TEST_P(FullVolume, SaysWhenSnapshotsHoldTheSpaceAndLetsThemBeDeleted) {
  const size_t count = fill();
  must(remove(count / 16 + 1));
  must(engine().writer()->create_snapshot("keeper"));
  fill();
  const Status removed = remove(files_.size());
  EXPECT_THAT(removed.code(), testing::AnyOf(0, ENOSPC));
  EXPECT_LT(fill(), count / 4);
  EXPECT_TRUE(log_.mentions("delete a snapshot"));

  must(engine().writer()->delete_snapshot("keeper"));
  must(remove(files_.size()));
  EXPECT_GE(fill() + count / 20 + 1, count);
}

TEST_P(FullVolume, CanBeEmptiedAfterOthersHaveTakenTheRestOfTheHost) {
  fill();
  disk_->set_capacity(2 * kLimitBytes);
  unmount();
  disk_->set_capacity(disk_->allocated_bytes());
  mount();
  must(remove(files_.size()));
}

INSTANTIATE_TEST_SUITE_P(Each, FullVolume,
                         testing::Combine(testing::Values(Limit::kCap, Limit::kHost),
                                          testing::Values(0, 2000, 100'000)));

}  // namespace
}  // namespace bigdir::test
