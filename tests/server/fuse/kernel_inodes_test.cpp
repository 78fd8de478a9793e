#include "server/fuse/kernel_inodes.h"

#include <gtest/gtest.h>

namespace bigdir::fuse {
namespace {

void look_up_range(KernelInodes& inodes, uint64_t first, uint64_t last) {
  for (uint64_t number = first; number <= last; ++number)
    inodes.add_lookups(std::vector{Ino{number}});
}

TEST(KernelInodes, AnInodeGoesWithItsLastLookupInAnyOrder) {
  KernelInodes inodes(100);
  inodes.add_lookups(std::vector{Ino{5}, Ino{5}, Ino{6}});
  inodes.forget(Ino{5}, 1);
  inodes.forget(Ino{6}, 1);
  inodes.forget(Ino{7}, 1);
  look_up_range(inodes, 7, 7);
  EXPECT_EQ(inodes.list(kNoIno, 10), std::vector{Ino{5}});
}

TEST(KernelInodes, VictimsAreThoseNotLookedUpSinceTheLastSweep) {
  KernelInodes inodes(64);
  look_up_range(inodes, 1, 70);
  EXPECT_EQ(inodes.await_victims(), (std::vector{Ino{1}, Ino{2}, Ino{3}, Ino{4}}));
  look_up_range(inodes, 6, 7);
  EXPECT_EQ(inodes.await_victims(), (std::vector{Ino{5}, Ino{8}, Ino{9}, Ino{10}}));
  inodes.stop();
  EXPECT_TRUE(inodes.await_victims().empty());
}

}  // namespace
}  // namespace bigdir::fuse
