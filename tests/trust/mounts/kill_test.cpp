#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "fs/volume/rig/sample.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

// Writes numbered files, each under another name first, and keeps only the newest. Whatever prefix
// of that survives is thus known from the highest number.
class NumberedFiles {
 public:
  explicit NumberedFiles(uint64_t id) : id_(id), directory_(fmt::format("mnt/{}", id)) {}

  // Returns when the mount fails.
  void write() {
    ::mkdir(directory_.c_str(), 0755);
    const std::string draft = directory_ + "/draft";
    for (uint64_t number = newest_ + 1;; ++number) {
      const UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644));
      const std::string bytes = contents_of(number);
      if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
          ::rename(draft.c_str(), path_of(number).c_str()) != 0) {
        return;
      }
      if (number > kKept) ::unlink(path_of(number - kKept).c_str());
      if (number % (1 + 20 * id_) == 0 && ::fsync(file.get()) == 0) synced_ = number;
    }
  }

  void verify() {
    std::set<uint64_t> present;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(directory_, missing)) {
      if (const auto number = parse_number<uint64_t>(entry.path().filename().string())) {
        present.insert(*number);
      }
    }
    const uint64_t newest = present.empty() ? 0 : *present.rbegin();
    ASSERT_GE(newest, std::max(synced_.load(), newest_)) << "a synced file is lost";
    for (uint64_t number = newest; number > 0 && number + kKept > newest; --number) {
      ASSERT_TRUE(must(read_text_file(path_of(number))) == contents_of(number)) << path_of(number);
    }
    // The kill may have come between a rename and the unlink after it.
    if (newest > kKept) ::unlink(path_of(newest - kKept).c_str());
    ASSERT_TRUE(present.empty() || *present.begin() + kKept >= newest) << "a deleted file is back";
    newest_ = newest;
  }

  uint64_t synced() const { return synced_; }

 private:
  static constexpr uint64_t kKept = 100;

  std::string path_of(uint64_t number) const { return fmt::format("{}/{}", directory_, number); }
  std::string contents_of(uint64_t number) const {
    return noise(id_ << 32 | number, number % 16 == 0 ? 300'000 : number * 37 % 9000);
  }

  const uint64_t id_;
  const std::string directory_;
  uint64_t newest_ = 0;
  std::atomic<uint64_t> synced_ = 0;
};

using Kill = MountTest;

// `./dev soak kills` repeats this, with other seeds.
TEST_F(Kill, FiveTimesUnderLoadLosesNothingThatWasSynced) {
  std::mt19937_64 random(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed()
                                                 : 1);
  NumberedFiles writers[] = {NumberedFiles(0), NumberedFiles(1), NumberedFiles(2)};
  // So small that checkpoints and cleaning are always under way.
  const std::string arguments = "-o memory=16M data.bigdir";
  sh("bigdir create data.bigdir --size 16M");
  mount(arguments);
  for (int round = 0; round < 5 && !HasFailure(); ++round) {
    const uint64_t synced_before = writers[2].synced();
    std::vector<std::thread> threads;
    for (NumberedFiles& writer : writers) threads.emplace_back([&] { writer.write(); });
    EXPECT_TRUE(eventually([&] { return writers[2].synced() > synced_before; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200'000));
    mounted().server().signal(SIGKILL);
    for (std::thread& thread : threads) thread.join();
    EXPECT_EQ(mounted().server().wait().code, 128 + SIGKILL);
    forget_mount();

    sh("fusermount3 -u mnt; bigdir check data.bigdir");
    mount(arguments);
    for (NumberedFiles& writer : writers) writer.verify();
  }
}

}  // namespace
}  // namespace bigdir::test
