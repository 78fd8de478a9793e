#include <atomic>
#include <future>
#include <thread>

#include "engine/backend/file/host_cache.h"
#include "engine/write_throttle.h"
#include "fs/conformance/operations/files.h"
#include "fs/volume/scale_fixture.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

// Holds up the first disk operation of one kind until it is let go.
class SlowDiskTest : public ScaledVolume {
 protected:
  void hold(DiskOp held) {
    disk_->set_hook([this, held](DiskOp op) {
      if (op == held && !begun_.exchange(true)) {
        begun_.notify_all();
        released_.wait(false);
      }
      return Status();
    });
  }
  void await_hold() { begun_.wait(false); }
  void let_go() {
    released_ = true;
    released_.notify_all();
  }

 private:
  std::atomic<bool> begun_ = false;
  std::atomic<bool> released_ = false;
};

TEST_F(SlowDiskTest, AColdReadHoldsUpNobodyElse) {
  mount();
  const Ino file = make(kRootIno, "cold");
  must(fs().write({}, file, 0, "contents"));
  must(fs().sync(file));
  hold(DiskOp::kRead);
  auto reader = std::async(std::launch::async, [&] { return must(read_file(fs(), file, 0, 100)); });
  await_hold();
  make_files(1, 10);
  must(fs().sync(kRootIno));
  let_go();
  EXPECT_EQ(reader.get(), "contents");
}

TEST_F(SlowDiskTest, NamesThatArriveDuringAMergeReachItsSummary) {
  // The name that seals the 64th table calls for a merge of all the runs, in several slices.
  constexpr uint64_t kBefore = 64 * 512 + 1;
  constexpr uint64_t kAfter = kBefore + 1100;
  options_.dirhash_max_bytes = kMiB;
  mount();
  make_files(0, kBefore - 1);
  make(kRootIno, name_of(kBefore - 1));
  hold(DiskOp::kRead);
  auto merger = std::async(std::launch::async, [&] { open_.volume->run_background_work(); });
  await_hold();
  for (uint64_t number = kBefore; number < kAfter; ++number) make(kRootIno, name_of(number));
  let_go();
  merger.get();

  // Backwards, or else each would be found as the next entry.
  for (uint64_t number = kAfter; number-- > kBefore - 1000;) ASSERT_TRUE(exists(number)) << number;
  EXPECT_LT(cost("dirhash.run_searches", [&] { make_files(kAfter, kAfter + 1000); }), 50U);
}

TEST_F(SlowDiskTest, SyncsThatWaitTogetherShareOneCommit) {
  mount();
  const auto sync = [&] {
    return std::async(std::launch::async, [&] { must(fs().sync(kRootIno)); });
  };
  const uint64_t commits = cost("commit.count", [&] {
    make(kRootIno, "first");
    hold(DiskOp::kSync);
    std::vector<std::future<void>> waiting;
    waiting.push_back(sync());
    await_hold();
    for (uint64_t number = 0; number < 8; ++number) {
      make(kRootIno, name_of(number));
      waiting.push_back(sync());
    }
    let_go();
  });
  EXPECT_EQ(commits, 2U);
}

TEST(WriteThrottle, ChargesNothingUntilHalfFullAndThenInProportion) {
  WriteThrottle throttle;
  EXPECT_EQ(throttle.charge(1s, 0.5), 0ms);
  EXPECT_EQ(throttle.charge(2ms, 0.75), 2ms);
  EXPECT_EQ(throttle.charge(2ms, 0.875), 6ms);
  // Small debts add up until a pause is worth taking.
  EXPECT_EQ(throttle.charge(300us, 0.75), 0ms);
  EXPECT_EQ(throttle.charge(300us, 0.75), 600us);
}

TEST(ReadAround, FetchesOnlyWhatIsMissedOftenAndBacksOffIfThatDoesNotHelp) {
  ReadAround read_around;
  int fetches = 0;
  for (uint64_t region = 0; region < 100'000; ++region) {
    fetches += read_around.missed(region * 7919 % 10'000 * kHostRegionBytes) ? 1 : 0;
  }
  EXPECT_EQ(fetches, 0);
  for (int miss = 0; miss < 8; ++miss) fetches += read_around.missed(0) ? 1 : 0;
  EXPECT_EQ(fetches, 1);
  for (int miss = 0; miss < 1000; ++miss) fetches += read_around.missed(0) ? 1 : 0;
  EXPECT_LT(fetches, 10);
}

}  // namespace
}  // namespace bigdir::test
