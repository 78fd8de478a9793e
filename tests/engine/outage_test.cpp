// A volume with its threads, on a disk that fails for a while.

#include <atomic>

#include "base/interrupt.h"
#include "engine/backend/file/file_backend.h"
#include "fs/conformance/operations/files.h"
#include "fs/posix/posix.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Outage : public VolumeTest {
 protected:
  void SetUp() override {
    disk_ = must(make_sim_volume(kTinyVolume, environment_));
    disk_->set_hook([this](DiskOp op) {
      return error_ != 0 && op == DiskOp::kWrite ? Status(Error(error_)) : Status();
    });
  }

  void mount_with_timeout(Duration timeout) {
    VolumeOptions options = options_;
    options.tuning.threads = true;
    Environment& system = Environment::system();
    auto backend = must(open_disk_backend(disk_->open(), "sim", OpenMode::kWrite, system,
                                          {.timeout = timeout, .threads = false}));
    open_.fs = must(open_posix(must(open_volume(std::move(backend), options, system)), {}, system));
  }

  void TearDown() override { open_ = {}; }

  std::atomic<int> error_ = 0;
};

TEST_F(Outage, CallersTimeOutAndAllThatWasAcceptedIsStoredAfterwards) {
  mount_with_timeout(100ms);
  error_ = ENOTCONN;
  const Ino file = must(add_file(fs(), kRootIno, "file"));
  const std::string page = noise(1, kPageBytes);
  uint64_t accepted = 0;
  while (fs().write({}, file, accepted, page).ok()) accepted += page.size();
  EXPECT_LE(accepted, 2 * *options_.dirty_bytes);
  EXPECT_EQ(fs().sync(file).code(), EIO);
  EXPECT_GT(open_.stat("commit.outage_us"), 0);
  EXPECT_EQ(must(read_file(fs(), file, accepted - page.size(), page.size())), page);

  error_ = 0;
  while (!fs().sync(file).ok()) {
  }
  must(add_file(fs(), kRootIno, "later"));
  unmount();
  EXPECT_TRUE(log_.mentions("storing changes again"));
  EXPECT_FALSE(log_.mentions("read-only"));
  mount();
  EXPECT_EQ(must(fs().get_attr(at("file"))).size, accepted);
  EXPECT_TRUE(ino_at(fs(), "later").ok());
}

TEST_F(Outage, AFullHostIsReportedAsSuchWithoutWaitingForTheTimeout) {
  mount_with_timeout(1h);
  error_ = ENOSPC;
  const Ino file = must(add_file(fs(), kRootIno, "file", "accepted"));
  EXPECT_EQ(fs().sync(file).code(), ENOSPC);
  error_ = 0;
  unmount();
  mount();
  EXPECT_EQ(must(read_file(fs(), at("file"), 0, 100)), "accepted");
}

TEST_F(Outage, ClosingEndsAndSaysWhatWasNotStored) {
  mount_with_timeout(100ms);
  must(fs().sync(must(add_file(fs(), kRootIno, "synced"))));
  error_ = ENOTCONN;
  must(add_file(fs(), kRootIno, "lost"));
  const Status closed = std::exchange(open_, {}).fs->close();
  ASSERT_FALSE(closed.ok());
  EXPECT_THAT(
      closed.error().message(),
      testing::ContainsRegex("the changes made since 2.* were not stored: .*not connected"));
  error_ = 0;
  mount();
  EXPECT_THAT(must(names_in(fs(), kRootIno)), testing::ElementsAre("synced"));
}

TEST_F(Outage, ClosingWithNothingLeftToStoreSucceeds) {
  mount_with_timeout(100ms);
  must(fs().sync(must(add_file(fs(), kRootIno, "synced"))));
  error_ = ENOTCONN;
  unmount();
  EXPECT_TRUE(log_.mentions("every change was stored"));
}

TEST_F(Outage, AnInterruptEndsTheWaitOfASyncAndOfClosing) {
  mount_with_timeout(1h);
  error_ = ENOTCONN;
  const Ino file = must(add_file(fs(), kRootIno, "file"));
  const InterruptScope scope([] { return Status(Error(EINTR)); });
  EXPECT_EQ(fs().sync(file).code(), EINTR);
  EXPECT_THAT(std::exchange(open_, {}).fs->close().error().message(), HasSubstr("not stored"));
}

using CutOffWriter = VolumeTest;

TEST_F(CutOffWriter, HarmsNothingWithWritesThatArriveAfterItWasReplaced) {
  const auto mount_elsewhere = [&](SimDisk& disk) {
    auto backend =
        must(open_disk_backend(disk.open_elsewhere(), "sim", OpenMode::kWrite, environment_));
    return must(open_posix(must(open_volume(std::move(backend), options_, environment_)), {},
                           environment_));
  };
  // The first machine's cache holds the volume, and the share gets no more of it after a sync.
  const std::shared_ptr<SimDisk> cache = must(make_sim_volume(kTinyVolume, environment_));
  const std::unique_ptr<Filesystem> first = mount_elsewhere(*cache);
  must(first->sync(must(add_file(*first, kRootIno, "synced", noise(1, 50'000)))));
  const std::string sent = cache->contents();
  must(first->sync(must(add_file(*first, kRootIno, "queued", noise(2, 50'000)))));
  const std::string queued = cache->contents();

  for (const char* last : {"even", "odd"}) {
    disk_ = SimDisk::holding(sent);
    std::unique_ptr<Filesystem> second = mount_elsewhere(*disk_);
    must(second->unlink({}, kRootIno, "synced"));
    if (last[0] == 'o') must(second->sync(kRootIno));
    must(second->sync(must(add_file(*second, kRootIno, last, noise(3, 200'000)))));
    for (uint64_t at = 0; at < queued.size(); at += kSectorBytes) {
      const std::string_view sector = std::string_view(queued).substr(at, kSectorBytes);
      if (at >= sent.size() || sector != sent.substr(at, kSectorBytes))
        must(disk_->open()->write(at, sector));
    }
    second.reset();
    must(verify_sim_volume(*disk_));
    mount();
    EXPECT_THAT(must(names_in(fs(), kRootIno)), testing::ElementsAre(last));
  }
}

using FailingReads = VolumeTest;

TEST_F(FailingReads, AreNotTakenForDamage) {
  disk_ = must(make_sample_volume(Ending::kClosed));
  mount();
  const Ino many = at("many");
  disk_->set_hook([](DiskOp op) { return op == DiskOp::kRead ? Status(Error(EIO)) : Status(); });
  for (int i = 2; i < 60; ++i) {
    const Result<Attr> found = fs().lookup({}, many, "file-" + std::to_string(i));
    EXPECT_TRUE(found.ok() || (found.code() == EIO && !found.is(Error::kDamage)));
  }
  disk_->set_hook(nullptr);
  EXPECT_TRUE(ino_at(fs(), "many/file-5").ok());
  EXPECT_FALSE(log_.mentions("rebuilding"));
}

TEST_F(FailingReads, MakeACheckFailRatherThanReport) {
  disk_ = must(make_sample_volume(Ending::kKilled));
  int reads = 0;
  int first_failing = INT32_MAX;
  disk_->set_hook([&](DiskOp) { return reads++ < first_failing ? Status() : Error(EIO); });
  must(verify_sim_volume(*disk_));
  const int all = reads;
  for (first_failing = 0; first_failing < all; first_failing += 1 + all / 20) {
    reads = 0;
    const Result<Report> report = check_sim_volume(*disk_);
    EXPECT_TRUE(!report.ok() && !report.is(Error::kDamage)) << first_failing;
  }
}

}  // namespace
}  // namespace bigdir::test
