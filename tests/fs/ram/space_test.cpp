#include <fmt/core.h>
#include <gtest/gtest.h>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

class MemorySpace : public testing::Test {
 protected:
  static constexpr uint64_t kSize = 16 * kMiB;

  static std::string name(int number) { return fmt::format("{:021}", number); }

  Result<Ino> add_file(size_t bytes) {
    const Ino file = TRY(fs_->make({}, {kRootIno, name(files_)}, {S_IFREG})).ino;
    ++files_;
    fs_->forget(file, 1);
    TRY(fs_->write({}, file, 0, std::string(bytes, 'x')));
    return file;
  }

  void fill_with_files(size_t bytes) {
    while (files_ < 1'000'000) {
      const Result<Ino> added = add_file(bytes);
      if (added.code() == ENOSPC) return;
      must(added);
    }
    FAIL() << "the store never fills";
  }

  uint64_t footprint() {
    Stats stats;
    fs_->report(stats);
    return stats.at("memory.footprint_bytes");
  }

  FakeEnvironment environment_;
  const std::unique_ptr<Filesystem> fs_ = must(
      open_posix(open_memory({.size_bytes = kSize}, environment_), {.xattrs = true}, environment_));
  int files_ = 0;
};

TEST_F(MemorySpace, EmptyFilesFillItAtUnder200BytesEach) {
  fill_with_files(0);
  EXPECT_GT(files_, kSize / 200);
  EXPECT_NEAR(footprint(), kSize, kSize / 100.0);
  EXPECT_EQ(must(fs_->usage()).free_bytes, 0);
  EXPECT_EQ(must(fs_->usage()).free_inodes, 0);
}

TEST_F(MemorySpace, ASmallFileDoesNotTakeAPage) {
  fill_with_files(1000);
  EXPECT_GT(files_, kSize / 1300);
  EXPECT_LT(files_, kSize / 1000);
}

TEST_F(MemorySpace, AWriteThatDoesNotFitChangesNothing) {
  const Ino file = must(add_file(10));
  const Attr before = must(fs_->get_attr(file));
  EXPECT_EQ(fs_->write({}, file, 0, std::string(kSize, 'y')).code(), ENOSPC);
  EXPECT_EQ(must(fs_->get_attr(file)), before);
  EXPECT_LT(footprint(), 10 * kKiB);
}

TEST_F(MemorySpace, WhatNeedsNoSpaceWorksWhenFull) {
  const Ino file = must(add_file(20'000));
  must(fs_->set_xattr({}, file, "user.a", "value", XattrMode::kSet));
  fill_with_files(0);
  EXPECT_EQ(fs_->write({}, file, 30'000, "grows").code(), ENOSPC);
  EXPECT_EQ(fs_->set_xattr({}, file, "user.b", std::string(999, 'v'), XattrMode::kSet).code(),
            ENOSPC);

  must(fs_->write({}, file, 100, std::string(10'000, 'y')));
  must(fs_->set_attr({}, file, {.mode = 0600}));
  must(fs_->rename({}, {kRootIno, name(1), kRootIno, name(2), RenameMode::kExchange}));
  must(fs_->remove_xattr({}, file, "user.a"));
  must(fs_->unlink({}, kRootIno, name(0)));
  must(add_file(0));
}

TEST_F(MemorySpace, DeletingEverythingGivesAllTheSpaceBack) {
  const uint64_t free_at_first = must(fs_->usage()).free_bytes;
  const Ino dir = must(fs_->make({}, {kRootIno, "dir"}, {S_IFDIR})).ino;
  const Ino link = must(fs_->make({}, {dir, "link"}, {.mode = S_IFLNK, .symlink_target = "t"})).ino;
  must(fs_->set_xattr({}, dir, "user.a", std::string(60'000, 'v'), XattrMode::kSet));
  fill_with_files(5000);

  for (int i = 0; i < files_; ++i) must(fs_->unlink({}, kRootIno, name(i)));
  must(fs_->unlink({}, dir, "link"));
  must(fs_->rmdir({}, kRootIno, "dir"));
  for (const Ino held : {link, dir}) fs_->forget(held, 1);
  // A tree that is not empty keeps its one node at full size.
  EXPECT_NEAR(must(fs_->usage()).free_bytes, free_at_first, 512);
}

TEST_F(MemorySpace, GapsLeftByDeletesAreReusedOrElseCounted) {
  const auto thin_out = [&](int first) {
    for (int i = first; i < files_; i += 2) (void)fs_->unlink({}, kRootIno, name(i));
  };
  fill_with_files(1000);
  const int first_fill = files_;
  thin_out(0);
  fill_with_files(1000);
  EXPECT_GT(files_ - first_fill, first_fill * 0.45);

  thin_out(1);
  fill_with_files(3000);
  EXPECT_LE(footprint(), kSize + kSize / 8);
}

}  // namespace
}  // namespace bigdir::test
