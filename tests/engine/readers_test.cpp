// Readers beside the writer of a file.

#include <map>
#include <random>

#include "engine/backend/file/file_backend.h"
#include "engine/file_reader.h"
#include "fs/conformance/operations/files.h"
#include "fs/posix/posix.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class Readers : public VolumeTest {
 protected:
  static constexpr uint64_t kFileBytes = 20'000;

  OpenVolume open_reader(bool follows, bool is_elsewhere = false) {
    VolumeOptions options = tiny_options();
    options.read_only = true;
    options.follow = follows;
    return is_elsewhere ? open_elsewhere(options)
                        : must(open_sim_volume(*disk_, options, environment_));
  }

  // No lock shows it to the others.
  OpenVolume open_elsewhere(const VolumeOptions& options) {
    const OpenMode mode = options.read_only ? OpenMode::kRead : OpenMode::kWrite;
    auto file = must(open_disk_backend(disk_->open_elsewhere(), "sim", mode, environment_));
    if (options.read_only) file = file_reader(std::move(file), environment_);
    auto volume = must(open_volume(std::move(file), options, environment_));
    Volume* const borrowed = volume.get();
    return {must(open_posix(std::move(volume), {}, environment_)), borrowed};
  }

  void replace(const std::string& name, uint64_t seed) {
    (void)fs().unlink({}, kRootIno, name);
    must(add_file(fs(), kRootIno, name, noise(seed, kFileBytes)));
  }
  // Reuses every slot that is free.
  void churn(int rounds = 12) {
    for (int round = 0; round < rounds; ++round) {
      replace("file", environment_.random());
      must(engine().writer()->checkpoint(/*seal_segments=*/true));
    }
  }
  void rest(Duration time) {
    for (int step = 0; step < 2; ++step) {
      environment_.sleep(time / 2);
      open_.volume->run_background_work();
    }
  }

  static Result<std::string> load(const OpenVolume& reader, const std::string& name) {
    return read_file(*reader.fs, TRY(ino_at(*reader.fs, name)), 0, kMiB);
  }

  void start(const NewVolume& what = kTinyVolume) {
    create(what);
    replace("file", 1);
    must(engine().writer()->checkpoint(/*seal_segments=*/true));
  }
};

TEST_F(Readers, AStateStaysForTheGracePeriodAndIsThenStaleButNotDamaged) {
  start();
  const OpenVolume reader = open_reader(/*follows=*/false);
  churn();
  rest(14min);
  churn();
  EXPECT_TRUE(must(load(reader, "file")) == noise(1, kFileBytes));
  rest(20min);
  churn(60);
  EXPECT_TRUE(load(reader, "file").is(Error::kStale));
  EXPECT_EQ(reader.stat("backend.damaged_blocks"), 0U);
}

TEST_F(Readers, SpaceIsKeptOnlyWhileThereIsOne) {
  start();
  churn();
  const uint64_t alone = open_.stat("space.segment_bytes");
  std::optional<OpenVolume> reader = open_reader(/*follows=*/true);
  churn();
  EXPECT_GT(open_.stat("space.segment_bytes"), 4 * alone);
  reader.reset();
  rest(10s);
  EXPECT_LT(open_.stat("space.segment_bytes"), 2 * alone);
}

TEST_F(Readers, OneThatMissedItsPinAtOpeningTakesItAtItsNextRead) {
  start();
  must(engine().backend().pin(kPresentPin, PinMode::kExclusive));
  const OpenVolume reader = open_reader(/*follows=*/false);
  must(engine().backend().pin(kPresentPin, PinMode::kNone));
  must(load(reader, "file"));
  EXPECT_EQ(engine().backend().pin(kPresentPin, PinMode::kExclusive).code(), EBUSY);
}

TEST_F(Readers, AWriterOnAShareKeepsSpaceForThoseItCannotSeeAndSoDoesTheNext) {
  start();
  unmount();
  const OpenVolume reader = open_reader(/*follows=*/false, /*is_elsewhere=*/true);
  for (int writers = 0; writers < 2; ++writers) {
    open_ = open_elsewhere(options_);
    churn();
    unmount();
  }
  EXPECT_TRUE(must(load(reader, "file")) == noise(1, kFileBytes));

  open_ = open_elsewhere(options_);
  const uint64_t kept = disk_->allocated_bytes();
  must(engine().writer()->compact([](uint64_t) { return true; }));
  unmount();
  EXPECT_LT(disk_->allocated_bytes(), kept / 2);
  must(verify_sim_volume(*disk_));
}

TEST_F(Readers, TheyTakeNoSpaceThatTheWriterNeeds) {
  const auto count_files_that_fit = [&](bool has_reader) {
    start({.cap_bytes = 2 * kMiB, .segment_bytes = kMinSegmentBytes});
    const OpenVolume reader = has_reader ? open_reader(/*follows=*/true) : OpenVolume();
    churn(40);
    // What is kept takes no more than is left.
    EXPECT_LT(open_.stat("space.segment_bytes"), kMiB + 10 * kMinSegmentBytes);
    int files = 0;
    while (add_file(fs(), kRootIno, std::to_string(files), noise(files, kFileBytes)).ok()) ++files;
    return files;
  };
  EXPECT_GE(count_files_that_fit(true), count_files_that_fit(false) - 2);
}

TEST_F(Readers, DamageBesideAWriterIsStillDamage) {
  start();
  must(add_file(fs(), kRootIno, "kept", noise(2, 3000)));
  must(fs().sync(kRootIno));
  const OpenVolume reader = open_reader(/*follows=*/true);
  churn(2);
  disk_->flip_bit(disk_->contents().find(noise(2, 3000)), 0);
  EXPECT_TRUE(load(reader, "kept").is(Error::kDamage));
}

TEST_F(Readers, OneThatOpensWaitsForTheChangesSoFar) {
  class Committing final : public Environment {
   public:
    explicit Committing(Filesystem& writer) : writer_(writer) {}
    Time now() override { return {}; }
    Duration uptime() override { return {}; }
    uint64_t random() override { return 0; }
    void sleep(Duration /*duration*/) override {
      if (++sleeps == 3) must(writer_.sync(kRootIno));
    }
    int sleeps = 0;

   private:
    Filesystem& writer_;
  };
  start();
  Committing clock(fs());
  must(disk_->open_backend(OpenMode::kRead, clock));
  EXPECT_EQ(clock.sleeps, 0);
  replace("file", 2);
  must(disk_->open_backend(OpenMode::kRead, clock));
  EXPECT_EQ(clock.sleeps, 3);
}

TEST_F(Readers, ALocatorHoldsUntilItsFollowerMoves) {
  create();
  const Ino file = must(add_file(fs(), kRootIno, "small", "old"));
  must(fs().sync(kRootIno));
  const OpenVolume reader = open_reader(/*follows=*/true);
  FileRead read{.ino = file, .wants_locator = true};
  std::string bytes;
  reader.fs->read_files({}, {&read, 1}, bytes);
  ASSERT_TRUE(read.locator);
  bytes = "???";
  environment_.sleep(1h);
  must(reader.fs->read_located(*read.locator, bytes));
  EXPECT_EQ(bytes, "old");
  must(write_file(fs(), file, 0, "new"));
  must(fs().sync(kRootIno));
  environment_.sleep(4s);
  EXPECT_TRUE(reader.fs->read_located(*read.locator, bytes).is(Error::kStale));
}

TEST_F(Readers, AHeldFollowerStaysAndTellsOfTheNextCommit) {
  start();
  const OpenVolume reader = open_reader(/*follows=*/true);
  Following& following = *reader.volume->following();
  const auto shows = [&](uint64_t seed) {
    return must(load(reader, "file")) == noise(seed, kFileBytes);
  };
  ASSERT_TRUE(following.hold([] {}));
  environment_.sleep(*following.check(1s));
  EXPECT_EQ(following.check(1s), 3s);
  replace("file", 2);
  must(fs().sync(kRootIno));
  environment_.sleep(1min);
  EXPECT_TRUE(shows(1));
  EXPECT_EQ(following.check(1s), std::nullopt);
  EXPECT_TRUE(shows(1));
  following.release();
  EXPECT_TRUE(shows(2));
  EXPECT_FALSE(following.hold([] {}));
  environment_.sleep(3s);
  EXPECT_TRUE(following.hold([] {}));
}

TEST_F(Readers, AHeldFollowerLeavesAStateThatWasFreedAndTellsOfIt) {
  start();
  const OpenVolume reader = open_reader(/*follows=*/true, /*is_elsewhere=*/true);
  bool has_told = false;
  ASSERT_TRUE(reader.volume->following()->hold([&] { has_told = true; }));
  churn();
  replace("file", 2);
  must(fs().sync(kRootIno));
  const Result<std::string> first_try = load(reader, "file");
  EXPECT_TRUE(first_try.ok() || first_try.is(Error::kStale));
  EXPECT_TRUE(must(load(reader, "file")) == noise(2, kFileBytes));
  EXPECT_TRUE(has_told);
  EXPECT_EQ(reader.volume->following()->check(1s), std::nullopt);
}

// The writer sees no reader, so it reuses slots at once. It works between any two of their reads.
TEST_F(Readers, NoneGetsWrongBytesOrDamageUnderAWriterThatCleans) {
  constexpr uint64_t kNames = 6;
  uint64_t stale = 0;
  uint64_t served = 0;
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    create();
    // Each file starts with the seed of the rest.
    uint64_t version = 100'000;
    std::map<std::string, std::vector<uint64_t>> versions;
    const auto write = [&](const std::string& name) {
      versions[name].push_back(++version);
      must(add_file(fs(), kRootIno, "new", std::to_string(version) + noise(version, 6000)));
      must(fs().rename({}, {kRootIno, "new", kRootIno, name}));
    };
    for (uint64_t name = 0; name < kNames; ++name) write(std::to_string(name));
    must(fs().sync(kRootIno));

    bool is_writing = false;
    disk_->set_hook([&](DiskOp /*op*/) {
      if (is_writing || random() % 12 != 0) return Status();
      is_writing = true;
      for (uint64_t count = random() % 4; count > 0; --count)
        write(std::to_string(random() % kNames));
      must(random() % 4 == 0   ? engine().writer()->compact([](uint64_t) { return true; })
           : random() % 2 == 0 ? engine().writer()->checkpoint(/*seal_segments=*/true)
                               : fs().sync(kRootIno));
      is_writing = false;
      return Status();
    });
    const OpenVolume follower = open_reader(/*follows=*/true, /*is_elsewhere=*/true);
    std::map<std::string, uint64_t> seen;
    for (int i = 0; i < 60; ++i) {
      const std::string name = std::to_string(random() % kNames);
      environment_.sleep(random() % 2 * 1s);
      const Result<std::string> bytes = load(follower, name);
      if (bytes.code() == ESTALE) {  // It was replaced between the lookup and the read.
        ++stale;
        continue;
      }
      const uint64_t found = std::stoull(must(bytes).substr(0, 6));
      ASSERT_TRUE(bytes->substr(6) == noise(found, 6000));
      ASSERT_THAT(versions[name], testing::Contains(found));
      ASSERT_GE(found, std::exchange(seen[name], found));
      ++served;
    }
    EXPECT_GT(follower.stat("follower.moves"), 3U);
    EXPECT_EQ(follower.stat("backend.damaged_blocks"), 0U);

    const Result<Report> report = check_volume(*file_reader(
        must(open_disk_backend(disk_->open_elsewhere(), "sim", OpenMode::kRead, environment_)),
        environment_));
    EXPECT_TRUE(report.ok() ? report->problem_count == 0 : report.is(Error::kStale));
    disk_->set_hook(nullptr);
  }
  EXPECT_GT(served, 3 * stale);
  EXPECT_TRUE(log_.mentions("its writer has freed segment"));
}

}  // namespace
}  // namespace bigdir::test
