#include "engine/backend/file/superblock_area.h"

#include <gtest/gtest.h>

#include "fs/volume/rig/sim_disk.h"

namespace bigdir::test {
namespace {

// A copy-on-write host needs space for every write.
TEST(SuperblockArea, AFarCopyMayBeMissingButNotOld) {
  const auto disk = std::make_shared<SimDisk>();
  const std::unique_ptr<Disk> file = disk->open();
  const auto write = [&](uint64_t sequence) {
    return write_superblock_record(*file, {sequence, 256 * kKiB, "superblock"});
  };
  ASSERT_TRUE(write(0).ok());
  disk->set_capacity(disk->allocated_bytes());
  EXPECT_TRUE(write(1).ok());

  int writes = 0;
  disk->set_hook([&](DiskOp op) {
    return op == DiskOp::kWrite && ++writes == 2 ? Status(Error(ENOSPC)) : Status();
  });
  EXPECT_EQ(write(2).code(), ENOSPC);
}

}  // namespace
}  // namespace bigdir::test
