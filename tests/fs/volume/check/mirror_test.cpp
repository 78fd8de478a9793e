// A volume in a file keeps its metadata twice.

#include <fmt/core.h>

#include "fs/conformance/operations/files.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class Mirrored : public VolumeTest {
 protected:
  static constexpr int kFiles = 90;

  void SetUp() override {
    options_.tuning.node_bytes = 2 * kKiB;
    options_.tuning.memtable_bytes = kMiB;
    options_.tuning.max_table_names = 32;
    options_.tuning.compresses_nodes = true;
  }

  static std::string name_of(int file) { return fmt::format("{:020x}", file * 0x9e3779b97f4a7c15); }
  static std::string contents_of(int file) { return noise(file, file == 7 ? 9000 : 100); }

  // A third of the files are in a snapshot too, and a third only in the log.
  void fill_and_kill() {
    create();
    for (int i = 0; i < kFiles; ++i) {
      if (i == kFiles / 3) must(engine().writer()->create_snapshot("kept"));
      if (i == kFiles / 3 * 2) must(engine().writer()->checkpoint());
      must(add_file(fs(), kRootIno, name_of(i), contents_of(i)));
    }
    must(fs().sync(kRootIno));
    open_ = {};
  }

  Pointer root() {
    return must(decode_superblock(must(must(read_sim_backend(*disk_))->read_superblock())))
        .checkpoint.tree;
  }
  void destroy(const Pointer& copy) {
    disk_->flip_bit((copy.segment.slot + 1) * kMinSegmentBytes + copy.end() - 1, 0);
  }
  void rest() {
    environment_.sleep(10s);
    open_.volume->run_background_work();
  }

  // Destroys each sector in turn, and returns how many files that cost in all.
  int try_each_sector() {
    const std::string sound = disk_->contents();
    int lost = 0;
    for (uint64_t at = 0, count = 0; at < sound.size() && !HasFailure(); at += kSectorBytes) {
      if (sound.find_first_not_of('\0', at) >= at + kSectorBytes) continue;
      SCOPED_TRACE(at);
      disk_ = SimDisk::holding(sound);
      disk_->destroy_sector(at, ++count % 2 == 0);
      mount();
      const std::set<std::string> unreadable = unreadable_files(sound, at);
      must(add_file(fs(), kRootIno, "new", "contents"));
      must(engine().writer()->mend());
      unmount();
      std::set<std::string> named;
      for (const Problem& problem : must(check_sim_volume(*disk_)).problems)
        named.insert(problem.path.empty() ? problem.message : problem.path.substr(1));
      EXPECT_EQ(named, unreadable);
      lost += static_cast<int>(unreadable.size());
    }
    return lost;
  }

  // Each must have had a page in the sector.
  std::set<std::string> unreadable_files(std::string_view sound, uint64_t sector) {
    constexpr uint64_t kHeaderBytes = 8;
    EXPECT_EQ(must(names_in(fs(), kRootIno)).size(), kFiles);
    std::set<std::string> unreadable;
    for (int i = 0; i < kFiles; ++i) {
      const std::string contents = contents_of(i);
      const Attr attr = must(fs().lookup({}, kRootIno, name_of(i)));
      EXPECT_EQ(attr.size, contents.size());
      const Result<std::string> read = read_file(fs(), attr.ino, 0, attr.size);
      if (read.ok()) {
        EXPECT_TRUE(*read == contents) << i;
        continue;
      }
      unreadable.insert(name_of(i));
      const uint64_t start = sound.find(contents.substr(0, 100));
      EXPECT_TRUE(start < sector + kSectorBytes + kHeaderBytes &&
                  sector < start + contents.size() + 3 * kHeaderBytes)
          << i;
    }
    return unreadable;
  }
};

TEST_F(Mirrored, AnySectorCostsOnlyTheDataInItAndTheRestIsMended) {
  fill_and_kill();
  EXPECT_GE(try_each_sector(), kFiles);
}

TEST_F(Mirrored, ANodeThatAReaderFindsDamagedIsMendedInTheBackground) {
  fill_and_kill();
  mount();
  unmount();
  destroy(root().first_copy());
  EXPECT_EQ(must(check_sim_volume(*disk_)).mendable_count, 1);
  mount();
  at(name_of(1));
  rest();
  EXPECT_TRUE(log_.mentions("was mended"));
  EXPECT_EQ(open_.stat("backend.damaged_blocks"), 1);
  unmount();
  must(verify_sim_volume(*disk_));
}

TEST_F(Mirrored, AVolumeThatHadOneCopyGetsTheSecondInTheBackground) {
  options_.tuning.mirrors_metadata = false;
  fill_and_kill();
  mount();
  must(engine().writer()->delete_snapshot("kept"));
  unmount();
  ASSERT_FALSE(root().has_twin());
  options_.tuning.mirrors_metadata = true;
  mount();
  rest();
  EXPECT_GT(open_.stat("space.mended_nodes"), 1);
  EXPECT_EQ(must(engine().writer()->mend()), 0);
  unmount();
  try_each_sector();
}

}  // namespace
}  // namespace bigdir::test
