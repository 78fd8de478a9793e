#include <atomic>
#include <random>
#include <thread>

#include "fs/conformance/operations/files.h"
#include "fs/volume/rig/volume_test.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

// One of several threads that fight over the same few names. A file's bytes follow from its number.
class Rival {
 public:
  Rival(Filesystem& fs, std::span<const Ino> directories, uint64_t seed)
      : fs_(fs), directories_(directories), random_(seed) {}

  void act() {
    const Status done = act_in(directory(), name());
    EXPECT_THAT(done.code(), testing::AnyOf(0, ENOENT, EEXIST)) << done.error().message();
  }

 private:
  Ino directory() { return directories_[random_() % directories_.size()]; }
  std::string name() { return std::to_string(random_() % 40); }
  static std::string contents_of(Ino ino) { return noise(raw(ino), 1 + raw(ino) * 997 % 9000); }

  Status act_in(Ino dir, const std::string& chosen) {
    switch (random_() % 8) {
      case 0:
      case 1:
        return write(dir, chosen);
      case 2:
        return fs_.unlink({}, dir, chosen);
      case 3:
      case 4:
        return fs_.rename(
            {}, {dir, chosen, directory(), name(), static_cast<RenameMode>(random_() % 3)});
      case 5:
        return list(dir);
      case 6:
        return read(dir, chosen);
      default:
        return random_() % 8 == 0 ? fs_.sync(dir) : Status();
    }
  }

  Status write(Ino dir, const std::string& chosen) {
    const Ino ino = TRY(fs_.make({}, {dir, chosen}, {.mode = S_IFREG | 0644})).ino;
    EXPECT_TRUE(fs_.write({}, ino, 0, contents_of(ino)).ok());
    fs_.forget(ino, 1);
    return {};
  }

  Status read(Ino dir, const std::string& chosen) {
    const Ino ino = TRY(fs_.lookup({}, dir, chosen)).ino;
    const Result<std::string> bytes = read_file(fs_, ino, 0, 10'000);
    fs_.forget(ino, 1);
    EXPECT_TRUE(TRY(Result(bytes)).empty() || *bytes == contents_of(ino));
    return {};
  }

  Status list(Ino dir) {
    const std::vector<std::string> names = TRY(names_in(fs_, dir));
    EXPECT_EQ(std::ranges::count(names, "fixed"), 1);
    return {};
  }

  Filesystem& fs_;
  const std::span<const Ino> directories_;
  std::mt19937_64 random_;
};

using Threads = VolumeTest;

TEST_F(Threads, RenamesListingsAndDeletesRaceWithAllBackgroundWork) {
  options_.tuning.threads = true;
  create();
  std::vector<Ino> directories;
  for (const char* name : {"a", "b", "c"}) {
    directories.push_back(must(add_directory(fs(), kRootIno, name)));
    must(add_file(fs(), directories.back(), "fixed"));
  }
  std::atomic<int> running = 4;
  std::vector<std::jthread> threads;
  for (int seed = running; seed > 0; --seed) {
    threads.emplace_back([&, seed] {
      Rival rival(fs(), directories, seed);
      for (int i = 0; i < 3000 && !HasFailure(); ++i) rival.act();
      --running;
    });
  }
  do {
    EXPECT_TRUE(engine().writer()->create_snapshot("passing").ok());
    EXPECT_TRUE(engine().writer()->compact([](uint64_t) { return true; }).ok());
    EXPECT_TRUE(engine().writer()->delete_snapshot("passing").ok());
    EXPECT_TRUE(engine().writer()->compact([](uint64_t) { return true; }).ok());
  } while (running > 0);
  threads.clear();

  EXPECT_GT(open_.stat("space.cleaned_bytes"), 0);
  const uint64_t digest = must(digest_of(fs()));
  unmount();
  must(verify_sim_volume(*disk_));
  mount();
  EXPECT_EQ(must(digest_of(fs())), digest);
  EXPECT_THAT(log_.lines(), testing::IsEmpty());
}

}  // namespace
}  // namespace bigdir::test
