#include <absl/base/config.h>

#include <random>

#include "fs/conformance/operations/files.h"
#include "fs/local_filesystem.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/records.h"
#include "fs/volume/rig/volume_test.h"
#include "support/sanitizer.h"

namespace bigdir::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;

auto problem_at(const std::string& path, const std::string& message) {
  return AllOf(Field(&Problem::path, path), Field(&Problem::message, HasSubstr(message)));
}

bool is_unreadable(const std::string& line) {
  return line.find(outcome(Error(EIO))) != std::string::npos;
}

// With one copy of the metadata, as in a bucket, or as if both were hit.
class Damage : public VolumeTest {
 protected:
  void SetUp() override { use_sample(Ending::kClosed); }

  void use_sample(Ending ending) {
    options_.read_only = true;
    options_.tuning.mirrors_metadata = false;
    disk_ = must(make_sample_volume(ending, /*compress=*/false, /*mirrors=*/false));
    mount();
    sound_ = tree_of(fs());
    unmount();
  }

  // Damages every stored copy of `bytes`.
  void damage(std::string_view bytes) {
    const std::string contents = disk_->contents();
    size_t offset = contents.find(bytes);
    ASSERT_NE(offset, std::string::npos);
    for (; offset != std::string::npos; offset = contents.find(bytes, offset + 1)) {
      disk_->flip_bit(offset, 0);
    }
  }

  void damage_inode(std::string_view path) {
    mount();
    std::string record;
    const Key key = inode_key(at(path));
    must(engine().view([&](kv::ReadTransaction& tx) -> Status {
      record = *TRY(tx.get(key));
      return {};
    }));
    unmount();
    damage(record);
  }

  Report salvage() {
    salvaged_ = must(open_posix(open_memory({}, environment_), {.xattrs = true}, environment_));
    return must(salvage_volume(*must(read_sim_backend(*disk_)), *salvaged_));
  }

  // Each path must be as it was or give EIO. Returns whether all are as they were.
  bool expect_no_wrong_answer(const Tree& tree) {
    for (const auto& [path, line] : tree) {
      EXPECT_TRUE(sound_.contains(path) && (line == sound_[path] || is_unreadable(line))) << path;
    }
    for (const auto& [path, line] : sound_) {
      std::string known = path;
      while (!tree.contains(known))
        known.resize(known.rfind('/') == std::string::npos ? 0 : known.rfind('/'));
      EXPECT_TRUE(known == path || is_unreadable(tree.at(known))) << path << " is missing";
    }
    return tree == sound_;
  }

  Tree sound_;
  std::unique_ptr<LocalFilesystem> salvaged_;
};

TEST_F(Damage, ASoundVolumeIsCountedAndSalvagedWhole) {
  for (const Ending ending : {Ending::kClosed, Ending::kKilled}) {
    use_sample(ending);
    const std::string before = disk_->contents();
    const Report checked = must(check_sim_volume(*disk_));
    EXPECT_EQ(checked.problem_count, 0);
    EXPECT_EQ(checked.directories, 4);
    EXPECT_EQ(checked.files, ending == Ending::kClosed ? 66 : 67);
    EXPECT_EQ(checked.snapshots, 1);

    const Report copied = salvage();
    EXPECT_EQ(copied.problem_count, 0);
    EXPECT_EQ(copied.files, 66);
    EXPECT_EQ(first_difference(sound_, tree_of(*salvaged_)), "");
    EXPECT_EQ(must(salvaged_->lookup({}, kRootIno, "sparse")).blocks, 2 * kPageBytes / 512);
    EXPECT_TRUE(disk_->contents() == before);
  }
}

TEST_F(Damage, ToAPageCostsOnlyThatPage) {
  damage(noise(1, 9000).substr(5000, 16));
  const Report report = must(check_sim_volume(*disk_));
  EXPECT_THAT(report.problems,
              testing::ElementsAre(problem_at("/data", "bytes 4096 to 7999 are lost"),
                                   AllOf(problem_at("/data", "bytes 4096 to 8191 are lost"),
                                         Field(&Problem::snapshot, kSampleSnapshot))));
  mount();
  std::string page(kPageBytes, '?');
  EXPECT_TRUE(fs().read(at("data"), 0, page).ok());
  EXPECT_EQ(fs().read(at("data"), kPageBytes, page).code(), EIO);
  EXPECT_TRUE(log_.mentions("wrong checksum"));

  EXPECT_THAT(salvage().problems, testing::ElementsAre(problem_at("/data", "bytes 4096 to 7999")));
  EXPECT_EQ(must(salvaged_->lookup({}, kRootIno, "data")).size, 8000);
}

TEST_F(Damage, ToNamesSendsTheirFilesToLostAndFound) {
  mount();
  const std::string number = "#" + std::to_string(raw(at("many/file-47")));
  unmount();
  damage("file-47");
  EXPECT_THAT(must(check_sim_volume(*disk_)).problems,
              AllOf(Contains(problem_at("/many", "entries can be read, of 59")),
                    Contains(problem_at(number, "no name leads to it"))));
  const Report report = salvage();
  EXPECT_THAT(report.problems, Contains(problem_at("/many", "names are lost")));
  EXPECT_EQ(report.files, 66);
  EXPECT_EQ(tree_of(*salvaged_)["lost+found/" + number], sound_["many/file-47"]);
}

TEST_F(Damage, ToAnInodeLeavesItsDataToBeSalvaged) {
  damage_inode("many/file-47");
  EXPECT_THAT(must(check_sim_volume(*disk_)).problems,
              Contains(problem_at("/many/file-47", "its attributes are lost")));
  EXPECT_THAT(salvage().problems, Contains(problem_at("/many/file-47", "times and size are lost")));
  std::string read(100, '?');
  read.resize(must(salvaged_->read(must(ino_at(*salvaged_, "many/file-47")), 0, read)));
  EXPECT_EQ(read, noise(47, 40));
}

TEST_F(Damage, ToAnInodeLeavesItsNameToBeUnlinked) {
  damage_inode("many/file-30");
  options_.read_only = false;
  mount();
  EXPECT_EQ(ino_at(fs(), "many/file-30").code(), EIO);
  must(fs().unlink({}, at("many"), "file-30"));
  remount();
  EXPECT_EQ(ino_at(fs(), "many/file-30").code(), ENOENT);
}

TEST_F(Damage, ToAnInodeDoesNotKeepTheRestOfARemovedTree) {
  damage_inode("many/file-30");
  options_.read_only = false;
  mount();
  const Ino last = at("many/file-47");
  must(fs().remove({}, kRootIno, "many", {Reach::kTree}));
  must(fs().reclaim([](uint64_t /*files*/) { return Status(); }));
  EXPECT_EQ(open_.stat("reclaim.waiting_trees"), 0);
  EXPECT_NE(fs().get_attr(last).code(), 0);
}

TEST_F(Damage, ToTheTopOfTheTreeLeavesItsBranchesToBeSalvaged) {
  const auto backend = must(read_sim_backend(*disk_));
  const Pointer top = must(decode_superblock(must(backend->read_superblock()))).checkpoint.tree;
  const uint64_t start = (top.segment.slot + 1) * kMinSegmentBytes + top.offset;
  for (uint64_t offset = start; offset < start + 8; ++offset) disk_->flip_bit(offset, 3);
  EXPECT_EQ(open_sim_volume(*disk_, options_, environment_).code(), EIO);
  EXPECT_THAT(salvage().problems, testing::ElementsAre(problem_at("", "tree are damaged")));
  EXPECT_EQ(first_difference(sound_, tree_of(*salvaged_)), "");
}

TEST_F(Damage, ToTheLogLeavesItsOtherCommitsToBeSalvaged) {
  options_.read_only = false;
  create();
  for (const char* name : {"earlier", "hit by damage", "later"}) {
    must(fs().sync(must(add_file(fs(), kRootIno, name, "contents"))));
  }
  open_ = {};
  damage("hit by damage");
  EXPECT_THAT(salvage().problems, Contains(problem_at("", "since the last checkpoint are lost")));
  for (const char* name : {"earlier", "later"}) {
    EXPECT_EQ(must(read_file(*salvaged_, must(ino_at(*salvaged_, name)), 0, 100)), "contents");
  }
}

TEST_F(Damage, ToTheRecordOfSpaceIsRepairedByTheNextWriterWithItsSnapshots) {
  options_.read_only = false;
  const auto add_files = [&](int count) {
    for (int i = 0; i < count; ++i)
      must(add_file(fs(), kRootIno, std::to_string(i), noise(i, 20'000)));
  };
  for (const bool at_top : {false, true}) {
    create();
    add_files(100);
    must(engine().writer()->create_snapshot("kept"));
    for (int i = 0; i < 80; ++i) must(fs().unlink({}, kRootIno, std::to_string(i)));
    unmount();
    const Pointer node = [&] {
      const auto backend = must(read_sim_backend(*disk_));
      const Pointer top =
          must(decode_superblock(must(backend->read_superblock()))).checkpoint.usage_table;
      const NodeRef above = must(read_node(*backend, top, BlockKind::kUsageNode));
      return at_top ? top : must(parse_pointer(above->value(0)));
    }();
    disk_->flip_bit((node.segment.slot + 1) * kMinSegmentBytes + node.end() - 1, 0);
    mount();
    EXPECT_TRUE(log_.mentions("was rebuilt"));
    add_files(50);
    unmount();
    const Report report = must(check_sim_volume(*disk_));
    EXPECT_THAT(report.problems, testing::IsEmpty());
    EXPECT_EQ(report.snapshots, 1);
  }
}

TEST_F(Damage, ToNamesLeavesTheOthersListedAndEndsTheListingWithAnError) {
  damage("file-30");
  mount();
  const std::unique_ptr<Listing> listing = must(fs().open_dir({}, at("many")));
  std::vector<std::string> names;
  Position last = kListingStart;
  const auto take = [&](const ListedEntry& entry) {
    names.emplace_back(entry.name);
    last = entry.position;
    return true;
  };
  must(listing->read(last, Detail::kNames, take));
  EXPECT_THAT(names,
              AllOf(Contains("file-0"), Contains("file-59"), testing::Not(Contains("file-30"))));
  EXPECT_EQ(listing->read(last, Detail::kNames, take).code(), EIO);
}

// The sanitizers take twenty times as long, and are after something else.
constexpr int kFlips = kSanitized ? 100 : 1000;

TEST_F(Damage, OfAThousandBytesInTurnIsAlwaysNoticedAndNeverGivesAWrongAnswer) {
  std::mt19937_64 random(1);
  int harmful = 0;
  for (const Ending ending : {Ending::kClosed, Ending::kKilled}) {
    use_sample(ending);
    const std::vector<uint64_t> offsets = disk_->telling_offsets();
    for (int i = 0; i < kFlips / 2 && !HasFailure(); ++i) {
      const uint64_t offset = offsets[random() % offsets.size()];
      const int bit = static_cast<int>(random() % 8);
      SCOPED_TRACE(offset);
      disk_->flip_bit(offset, bit);
      const Result<OpenVolume> open = open_sim_volume(*disk_, options_, environment_);
      EXPECT_THAT(open.code(), testing::AnyOf(0, EIO));
      if (!open.ok() || !expect_no_wrong_answer(tree_of(*open->fs))) {
        ++harmful;
        EXPECT_GT(must(check_sim_volume(*disk_)).problem_count, 0);
        if (salvage().problem_count == 0) {
          EXPECT_EQ(first_difference(sound_, tree_of(*salvaged_)), "");
        }
      }
      disk_->flip_bit(offset, bit);
    }
  }
  EXPECT_GT(harmful, kFlips / 10);
}

}  // namespace
}  // namespace bigdir::test
