#include "server/fuse/kernel_dirty_pages.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <latch>
#include <thread>

#include "base/size.h"
#include "server/fuse/dispatcher.h"
#include "support/scratch_dir.h"

namespace bigdir::fuse {
namespace {

TEST(WritingBack, ConcernsOnlyItsOwnFile) {
  const UniqueFd device(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  KernelInodes inodes(100);
  CacheInvalidator invalidator(inodes);
  KernelDirtyPages pages(invalidator);
  std::vector<bool> meanwhile;
  pages.wait_for_in_flight_writes([&](Ino) {
    meanwhile = {pages.is_writing_back(Ino{2}), pages.is_writing_back(Ino{3})};
    return false;
  });
  invalidator.start(device.get(), kFirstProtocolThatAwaitsWrites - 1);
  pages.write_back(Ino{2});
  EXPECT_EQ(meanwhile, (std::vector{true, false}));
  EXPECT_FALSE(pages.is_writing_back(Ino{2}));
}

// The class of large writes is full until `drain`.
class QueuedWrites : public testing::Test {
 protected:
  static constexpr uint64_t kMemoryBytes = 16 * kMiB;

  void SetUp() override {
    for (unsigned i = 0; i < width_; ++i) threads_.emplace_back([this] { dispatch_write(0); });
    while (served_ < width_) std::this_thread::yield();
  }

  void dispatch_write(uint32_t flags) {
    const fuse_in_header header{.opcode = FUSE_WRITE, .unique = ++last_unique_};
    const fuse_write_in body{.size = kMiB, .write_flags = flags};
    Buffer request(sizeof header + sizeof body + body.size);
    std::memcpy(request.bytes().data(), &header, sizeof header);
    std::memcpy(request.bytes().data() + sizeof header, &body, sizeof body);
    dispatcher_.dispatch(std::move(request));
  }

  // Returns how many of the queued writes reached the handler.
  unsigned drain() {
    released_.count_down();
    threads_.clear();
    return served_ - width_;
  }

  void empty_spill_file() const {
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
      if (std::filesystem::read_symlink(link).parent_path() == scratch_.path()) {
        std::filesystem::resize_file(link, 0);
      }
    }
  }

  const test::ScratchDir scratch_;
  const unsigned width_ = concurrency_limit(RequestClass::kLargeWrites, kMemoryBytes);
  const UniqueFd device_{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
  std::atomic<uint64_t> last_unique_ = 0;
  std::atomic<unsigned> served_ = 0;
  std::latch released_{1};
  SpillFile spill_file_{scratch_.path()};
  KernelInodes inodes_{100};
  CacheInvalidator invalidator_{inodes_};
  KernelDirtyPages pages_{invalidator_};
  Dispatcher dispatcher_{device_.get(), kMemoryBytes, spill_file_, pages_, [this](std::span<char>) {
                           ++served_;
                           released_.wait();
                         }};
  std::vector<std::jthread> threads_;
};

TEST_F(QueuedWrites, OnlyDirtyPagesAreServedAfterAnAbort) {
  for (const int flags : {FUSE_WRITE_CACHE, 0, FUSE_WRITE_CACHE}) dispatch_write(flags);
  dispatcher_.set_wait_policy(Dispatcher::WaitPolicy::kNone);
  EXPECT_EQ(drain(), 2U);
  EXPECT_TRUE(pages_.losses().ok());
}

TEST_F(QueuedWrites, DirtyPagesThatCannotBeReadBackCountAsLost) {
  for (const int flags : {FUSE_WRITE_CACHE, 0}) dispatch_write(flags);
  empty_spill_file();
  EXPECT_EQ(drain(), 0U);
  const Status losses = pages_.losses();
  ASSERT_EQ(losses.code(), EIO);
  EXPECT_TRUE(losses.error().message().starts_with(format_size(kMiB) + " written"));
}

}  // namespace
}  // namespace bigdir::fuse
