#include "server/fuse/kernel_inodes.h"

#include <gtest/gtest.h>

namespace bigdir::fuse {
namespace {

void hold_range(KernelInodes& inodes, uint64_t first, uint64_t last) {
  for (uint64_t number = first; number <= last; ++number) inodes.hold(std::vector{Ino{number}});
}

TEST(KernelInodes, AnInodeGoesWithItsLastHoldInAnyOrder) {
  KernelInodes inodes(100);
  inodes.hold(std::vector{Ino{5}, Ino{5}, Ino{6}});
  inodes.release(Ino{5}, 1);
  inodes.release(Ino{6}, 1);
  inodes.release(Ino{7}, 1);
  hold_range(inodes, 7, 7);
  EXPECT_EQ(inodes.list(kNoIno, 10), std::vector{Ino{5}});
}

TEST(KernelInodes, VictimsAreThoseNotLookedUpSinceTheLastSweep) {
  KernelInodes inodes(64);
  hold_range(inodes, 1, 70);
  EXPECT_EQ(inodes.await_victims(), (std::vector{Ino{1}, Ino{2}, Ino{3}, Ino{4}}));
  hold_range(inodes, 6, 7);
  EXPECT_EQ(inodes.await_victims(), (std::vector{Ino{5}, Ino{8}, Ino{9}, Ino{10}}));
  inodes.stop();
  EXPECT_TRUE(inodes.await_victims().empty());
}

}  // namespace
}  // namespace bigdir::fuse
