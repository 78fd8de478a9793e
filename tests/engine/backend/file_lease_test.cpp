// Writers on different machines, whose locks do not reach each other.

#include <gmock/gmock.h>

#include "engine/backend/file/file_backend.h"
#include "fs/volume/rig/sim_disk.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/log_capture.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// While a newcomer sleeps, the others get their turn.
class SharedClock final : public Environment {
 public:
  Time now() override { return clock_.now(); }
  Duration uptime() override { return clock_.uptime(); }
  uint64_t random() override { return clock_.random(); }
  void sleep(Duration duration) override {
    clock_.sleep(duration);
    if (meanwhile) meanwhile();
  }

  std::function<void()> meanwhile;

 private:
  FakeEnvironment clock_;
};

class LyingLocks : public testing::Test {
 protected:
  void SetUp() override {
    const std::unique_ptr<Backend> backend = must(create_disk_backend(disk_->open(), "sim"));
    backend->format(kMinSegmentBytes);
    must(backend->write_superblock("empty"));
  }

  Result<std::unique_ptr<Backend>> open_elsewhere() {
    return open_disk_backend(disk_->open_elsewhere(), "sim", OpenMode::kWrite, clock_);
  }
  Result<std::unique_ptr<Backend>> open_here(OpenMode mode = OpenMode::kWrite) {
    return open_disk_backend(disk_->open(), "sim", mode, clock_);
  }
  static std::string own_process() { return "process " + std::to_string(::getpid()); }

  const LogCapture log_;
  SharedClock clock_;
  std::shared_ptr<SimDisk> disk_ = std::make_shared<SimDisk>();
};

TEST_F(LyingLocks, ASecondWriterIsRefusedAndToldWhoWrites) {
  for (const bool is_local : {false, true}) {
    const std::unique_ptr<Backend> first = must(is_local ? open_here() : open_elsewhere());
    clock_.meanwhile = [&] { must(first->write_superblock("first")); };
    const Result<std::unique_ptr<Backend>> second = open_elsewhere();
    clock_.meanwhile = nullptr;
    ASSERT_EQ(second.code(), EBUSY);
    EXPECT_THAT(second.error().message(), HasSubstr("its writer is " + own_process()));
    clock_.sleep(1h);
    must(first->write_superblock("still first"));
  }
}

TEST_F(LyingLocks, AWriterThatHasClosedIsNotWaitedFor) {
  must(must(open_elsewhere())->write_superblock("first"));
  const Duration before = clock_.uptime();
  EXPECT_EQ(must(must(open_elsewhere())->read_superblock()), "first");
  EXPECT_LT(clock_.uptime() - before, 10ms);
}

TEST_F(LyingLocks, AWriterThatIsClosingIsWaitedFor) {
  std::unique_ptr<Backend> first = must(open_elsewhere());
  first->begin_closing();
  const Duration done = clock_.uptime() + 3min;
  clock_.meanwhile = [&] {
    if (first) must(first->write_superblock("last"));
    if (clock_.uptime() > done) first.reset();
  };
  EXPECT_EQ(must(must(open_elsewhere())->read_superblock()), "last");
  EXPECT_EQ(first, nullptr);
}

TEST_F(LyingLocks, ASilentWriterIsReplacedAndCanChangeNothingWhenItWakes) {
  std::unique_ptr<Backend> first = must(open_elsewhere());
  must(first->write({0, 1}, 0, std::string(kSectorBytes, 'a')));
  must(first->write_superblock("first"));
  const Duration before = clock_.uptime();
  const std::unique_ptr<Backend> second = must(open_elsewhere());
  EXPECT_GT(clock_.uptime() - before, FileOptions().lease);
  EXPECT_EQ(must(second->read_superblock()), "first");
  must(second->write_superblock("second"));

  const std::string contents = disk_->contents();
  for (const Status& refused :
       {first->write({0, 1}, 0, std::string(kSectorBytes, 'b')), first->write_superblock("stale"),
        first->release(0, 0), first->release_from(0), first->remove_all_but({})}) {
    ASSERT_FALSE(refused.ok());
    EXPECT_TRUE(refused.is(Error::kFatal));
    EXPECT_THAT(refused.error().message(), HasSubstr("has taken over"));
  }
  first.reset();
  EXPECT_TRUE(disk_->contents() == contents);
}

TEST_F(LyingLocks, AWriterThatIsPausedInACommitDoesNotConfirmIt) {
  const std::unique_ptr<Backend> first = must(open_elsewhere());
  std::unique_ptr<Backend> second;
  bool paused = false;
  disk_->set_hook([&](DiskOp op) {
    if (op == DiskOp::kSync && !std::exchange(paused, true)) second = must(open_elsewhere());
    return Status();
  });
  const Status written = first->write_superblock("unconfirmed");
  disk_->set_hook(nullptr);
  EXPECT_TRUE(written.is(Error::kFatal));
}

TEST_F(LyingLocks, OfTwoThatStartTogetherOnlyOneGoesOn) {
  // The second runs from start to end between any two of the first's reads and writes.
  for (int place = 0; place < 12; ++place) {
    SCOPED_TRACE(place);
    std::unique_ptr<Backend> second;
    int calls = 0;
    disk_->set_hook([&](DiskOp) {
      if (calls++ == place) second = must(open_elsewhere());
      return Status();
    });
    const Result<std::unique_ptr<Backend>> first = open_elsewhere();
    disk_->set_hook(nullptr);
    ASSERT_NE(second, nullptr);
    const bool first_writes = first.ok() && (*first)->write_superblock("first").ok();
    EXPECT_NE(first_writes, second->write_superblock("second").ok());
  }
}

TEST_F(LyingLocks, AWriterThatStartedOnAFullDiskClaimsTheLeaseOnceItCan) {
  disk_->set_hook(
      [](DiskOp op) { return op == DiskOp::kWrite ? Status(Error(ENOSPC)) : Status(); });
  const std::unique_ptr<Backend> first = must(open_here());
  disk_->set_hook(nullptr);
  clock_.meanwhile = [&] { must(first->write_superblock("first")); };
  clock_.sleep(3s);
  EXPECT_EQ(open_elsewhere().code(), EBUSY);
}

TEST_F(LyingLocks, AfterACrashOnTheMachineWithTheDiskNobodyWaits) {
  const std::unique_ptr<Backend> first = must(open_here());
  must(first->write_superblock("first"));
  disk_ = disk_->crash(1);
  const Duration before = clock_.uptime();
  must(must(open_here())->write_superblock("second"));
  EXPECT_LT(clock_.uptime() - before, 10ms);
}

TEST_F(LyingLocks, ARefusalByTheHostsLockNamesItsHolder) {
  const auto refusal = [&](OpenMode holder, OpenMode newcomer) {
    const std::unique_ptr<Backend> first = must(open_here(holder));
    return open_here(newcomer).error().message();
  };
  EXPECT_THAT(refusal(OpenMode::kReadAlone, OpenMode::kWrite),
              HasSubstr(own_process() + " is reading"));
  EXPECT_THAT(refusal(OpenMode::kWrite, OpenMode::kReadAlone),
              HasSubstr("writer is " + own_process()));
}

}  // namespace
}  // namespace bigdir::test
