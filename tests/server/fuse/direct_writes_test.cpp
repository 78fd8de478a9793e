#include "server/fuse/direct_writes.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "base/unique_fd.h"

namespace bigdir::fuse {
namespace {

class DirectWriting : public testing::Test {
 protected:
  static constexpr Ino kFile{2};

  void SetUp() override {
    pages_.wait_for_in_flight_writes([this](Ino) {
      steps_ += "drop " + overlaid(kFile, 8) + ", ";
      return false;
    });
    invalidator_.start(device_.get(), kFirstProtocolThatAwaitsWrites - 1);
  }

  std::string overlaid(Ino ino, uint64_t offset) const {
    return writes_.overlay({ino, offset, "......"}).value_or("untouched");
  }
  void write(const std::function<void()>& meanwhile) {
    const Result<size_t> count = writes_.run({kFile, 10, "abc"}, [&]() -> Result<size_t> {
      steps_ += "store, ";
      meanwhile();
      return 3;
    });
    EXPECT_TRUE(count.ok());
  }

  const UniqueFd device_{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
  KernelInodes inodes_{100};
  CacheInvalidator invalidator_{inodes_};
  KernelDirtyPages pages_{invalidator_};
  DirectWrites writes_{inodes_, pages_};
  std::string steps_;
};

TEST_F(DirectWriting, DropsPagesOnlyOnceTheKernelHasAny) {
  write([] {});
  EXPECT_EQ(std::exchange(steps_, {}), "store, ");
  write([&] { inodes_.note_pages(kFile); });
  EXPECT_EQ(std::exchange(steps_, {}), "store, drop ..abc., ");
  write([] {});
  EXPECT_EQ(steps_, "drop ..abc., store, drop ..abc., ");
}

TEST_F(DirectWriting, CoversItsOwnRangeOfDirtyPagesWhileItLasts) {
  write([&] {
    EXPECT_EQ(overlaid(kFile, 4), "untouched");
    EXPECT_EQ(overlaid(kFile, 5), ".....a");
    EXPECT_EQ(overlaid(kFile, 11), "bc....");
    EXPECT_EQ(overlaid(kFile, 13), "untouched");
    EXPECT_EQ(overlaid(Ino{3}, 8), "untouched");
  });
  EXPECT_EQ(overlaid(kFile, 8), "untouched");
}

}  // namespace
}  // namespace bigdir::fuse
