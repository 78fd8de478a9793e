// Each sector of a volume goes bad in turn, and the volume is then used as before. It has one
// copy of its metadata, like a volume of format 1.

#include <fmt/core.h>

#include "engine/copy.h"
#include "fs/conformance/operations/files.h"
#include "fs/local_filesystem.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class BadSector : public VolumeTest {
 protected:
  static constexpr int kDirectories = 4;
  static constexpr int kFilesInEach = 90;

  void SetUp() override {
    options_.tuning.mirrors_metadata = false;
    options_.tuning.node_bytes = 2 * kKiB;
    options_.tuning.memtable_bytes = kMiB;
    options_.tuning.max_table_names = 32;
    create();
    for (int d = 0; d < kDirectories; ++d) {
      const std::string dir = fmt::format("d{}", d);
      must(add_directory(fs(), kRootIno, dir));
      for (int f = 0; f < kFilesInEach; ++f) {
        add(dir, fmt::format("{:040}", f), f == 7 ? 5 * kPageBytes : 30 + f);
      }
    }
    unmount();
    sound_ = disk_->contents();
  }

  void add(const std::string& dir, const std::string& name, size_t bytes) {
    const std::string contents = noise(files_.size(), bytes);
    must(add_file(fs(), at(dir), name, contents));
    files_[dir + "/" + name] = contents;
  }

  // Calls `visit` with each sector destroyed in turn. Half read as zeros, and half not at all.
  void for_each_sector(absl::FunctionRef<void()> visit) {
    const std::map<std::string, std::string> all_files = files_;
    for (uint64_t at = 0, count = 0; at < sound_.size() && !HasFailure(); at += kSectorBytes) {
      if (sound_.find_first_not_of('\0', at) >= at + kSectorBytes) continue;
      SCOPED_TRACE(at);
      open_ = {};
      files_ = all_files;
      disk_ = SimDisk::holding(sound_);
      disk_->destroy_sector(at, ++count % 2 == 0);
      visit();
    }
  }

  // The files that cannot be read. Each of the others must be right.
  std::set<std::string> unreadable_in(Filesystem& fs) {
    std::set<std::string> lost;
    for (const auto& [path, contents] : files_) {
      const Result<Ino> ino = ino_at(fs, path);
      const Result<std::string> read =
          ino.ok() ? read_file(fs, *ino, 0, contents.size() + 1) : ino.error();
      if (read.ok()) {
        EXPECT_TRUE(*read == contents) << path;
      } else {
        EXPECT_EQ(read.code(), EIO) << path;
        lost.insert(path);
      }
    }
    return lost;
  }

  void remove(const std::string& path) {
    const size_t slash = path.rfind('/');
    const Result<Ino> dir =
        slash == std::string::npos ? kRootIno : ino_at(fs(), path.substr(0, slash));
    if (dir.code() == ENOENT) return;  // It went with its directory.
    const Result<Freed> removed =
        fs().remove({}, must(dir), path.substr(slash + 1), {Reach::kTree});
    EXPECT_THAT(removed.code(), testing::AnyOf(0, ENOENT)) << path;
    std::erase_if(files_, [&](const auto& file) {
      return file.first == path || file.first.starts_with(path + "/");
    });
  }

  // New files, a commit, checkpoints, index merges, a snapshot, reclaiming and cleaning.
  void work(const std::string& dir) {
    must(add_directory(fs(), kRootIno, dir));
    for (int i = 0; i < 140; ++i) add(dir, std::to_string(i), 50);
    environment_.sleep(10s);
    open_.volume->run_background_work();
    must(engine().writer()->create_snapshot(dir));
    must(fs().reclaim([](uint64_t /*files*/) { return Status(); }));
    must(engine().writer()->delete_snapshot(dir));
    must(engine().writer()->compact([](uint64_t /*moved*/) { return true; }));
    remount();
  }

  // The paths that check names.
  std::set<std::string> named_paths() {
    std::set<std::string> paths;
    for (const Problem& problem : must(check_sim_volume(*disk_)).problems) {
      if (problem.path.starts_with('/')) paths.insert(problem.path.substr(1));
    }
    return paths;
  }

  std::string sound_;
  std::map<std::string, std::string> files_;
};

TEST_F(BadSector, CostsWhatLayInItAndWhatCheckNamesCanBeRemoved) {
  int harmful = 0;
  int with_lost_root = 0;
  for_each_sector([&] {
    const std::set<std::string> named = named_paths();
    // The root directory cannot be removed, so that case is for salvage.
    if (named.contains("") || !open_sim_volume(*disk_, options_, environment_).ok()) {
      ++with_lost_root;  // Its inode, its names, or the top of the tree.
      return;
    }
    mount();
    const std::set<std::string> lost = unreadable_in(fs());
    harmful += lost.empty() ? 0 : 1;
    work("first");
    for (const std::string& path : unreadable_in(fs())) EXPECT_TRUE(lost.contains(path)) << path;

    for (const std::string& path : named) remove(path);
    work("second");
    EXPECT_THAT(unreadable_in(fs()), testing::IsEmpty());
    unmount();
    EXPECT_THAT(named_paths(), testing::IsEmpty());
  });
  EXPECT_GT(harmful, 25);
  EXPECT_LE(with_lost_root, 4);
  EXPECT_FALSE(log_.mentions("read-only"));
}

TEST_F(BadSector, LeavesMostFilesToBeSalvaged) {
  for_each_sector([&] {
    const auto copy = must(open_posix(open_memory({}, environment_), {}, environment_));
    const Report report = must(salvage_volume(*must(read_sim_backend(*disk_)), *copy));
    std::set<std::string> found;
    std::vector<Ino> directories{kRootIno};
    for (size_t i = 0; i < directories.size(); ++i) {
      for (const std::string& name : must(names_in(*copy, directories[i]))) {
        const Attr attr = must(copy->lookup({}, directories[i], name));
        if (attr.is_directory()) directories.push_back(attr.ino);
        if (!attr.is_directory()) found.insert(must(read_file(*copy, attr.ino, 0, attr.size)));
      }
    }
    // Wherever its name or its pointers went, a file is there unless its own bytes were hit.
    const auto disk = disk_->open();
    std::string left(sound_.size(), '\0');
    for (uint64_t at = 0; at < left.size(); at += kSectorBytes) {
      (void)disk->read(at, std::span(left).subspan(at, kSectorBytes));
    }
    int missing = 0;
    for (const auto& [path, contents] : files_) {
      if (found.contains(contents)) continue;
      EXPECT_GT(report.problem_count, 0);
      if (contents.size() < kPageBytes && left.find(contents) != std::string::npos) ++missing;
    }
    EXPECT_LE(missing, 1);  // One may have lost just the header of its block.
  });
}

TEST_F(BadSector, IsNeverPassedOnToACopy) {
  int refused = 0;
  for_each_sector([&] {
    const auto copy = std::make_shared<SimDisk>();
    const Status copied = copy_volume(*must(read_sim_backend(*disk_)),
                                      *must(copy->create_backend(environment_)), environment_);
    if (copied.ok()) return must(verify_sim_volume(*copy));
    ++refused;
    EXPECT_TRUE(copied.is(Error::kDamage)) << copied.error().message();
    EXPECT_FALSE(read_sim_backend(*copy).ok());
  });
  EXPECT_GT(refused, 25);
}

}  // namespace
}  // namespace bigdir::test
