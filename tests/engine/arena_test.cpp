#include "engine/arena.h"

#include <gtest/gtest.h>

namespace bigdir {
namespace {

TEST(RecyclingArena, ReusesAFreedBlockOnlyForItsOwnSize) {
  ChunkPool pool;
  RecyclingArena arena(pool);
  void* small = arena.allocate(40, 8);
  void* large = arena.allocate(256, 8);
  arena.deallocate(small, 40, 8);
  arena.deallocate(large, 256, 8);

  void* other = arena.allocate(49, 8);
  EXPECT_NE(other, small);
  EXPECT_NE(other, large);
  EXPECT_EQ(arena.allocate(40, 8), small);
  EXPECT_EQ(arena.allocate(256, 8), large);
  EXPECT_NE(arena.allocate(256, 8), large);
}

}  // namespace
}  // namespace bigdir
