#include "engine/backend/forwarding_backend.h"
#include "engine/sharing.h"
#include "fs/conformance/operations/files.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

class Snapshotted : public VolumeTest {
 protected:
  static constexpr int kFiles = 100;
  static constexpr uint64_t kFileBytes = 8 * kKiB;

  void SetUp() override { options_.tuning.memtable_bytes = kMiB; }
  void TearDown() override {
    if (open_.fs) unmount();
    must(verify_sim_volume(*disk_));
  }

  Writer& writer() const { return *engine().writer(); }
  void compact() const {
    must(writer().compact([](uint64_t /*moved*/) { return true; }));
  }
  OpenVolume open_snapshot(const std::string& name) {
    VolumeOptions options = options_;
    options.snapshot = name;
    return must(open_sim_volume(*disk_, options, environment_));
  }
  Status roll_back(const std::string& name) {
    return roll_back_volume(TRY(disk_->open_backend(OpenMode::kWrite, environment_)), options_,
                            name, environment_);
  }

  void add_files(const std::string& prefix) {
    for (int i = 0; i < kFiles; ++i)
      must(add_file(fs(), kRootIno, prefix + std::to_string(i), noise(i, kFileBytes)));
  }
  // Leaves a tenth, in every segment.
  void remove_most(const std::string& prefix) {
    for (int i = 0; i < kFiles; ++i) {
      if (i % 10 != 0) must(fs().unlink({}, kRootIno, prefix + std::to_string(i)));
    }
  }
  // Most of the volume is then needed by nothing.
  void roll_one_snapshot() {
    add_files("");
    must(writer().create_snapshot("monday"));
    remove_most("");
    must(writer().create_snapshot("tuesday"));
    must(writer().delete_snapshot("monday"));
  }

  std::vector<uint64_t> exclusive_bytes() {
    const Recovered stored = must(read_usage_table(engine().backend()));
    return must(count_exclusive_bytes(engine().backend(),
                                      stored.usage_table.trees(stored.superblock.checkpoint)));
  }
};

TEST_F(Snapshotted, EachCostsWhatChanged) {
  options_ = {.tuning = {.threads = false}};
  create({.segment_bytes = kMiB});
  const Ino file = must(add_file(fs(), kRootIno, "file"));
  for (int i = 0; i < 100; ++i) {
    must(fs().write({}, file, 0, std::to_string(i)));
    must(writer().create_snapshot(std::to_string(i)));
  }
  EXPECT_LE(open_.stat("space.segment_bytes"), 100 * 64 * kKiB);
}

TEST_F(Snapshotted, AnIdleWriterCleansUnderThemAndTheirReadersFollow) {
  create();
  roll_one_snapshot();
  const Tree tuesday = tree_of(fs());
  const OpenVolume reader = open_snapshot("tuesday");
  must(fs().unlink({}, kRootIno, "10"));
  environment_.sleep(10s);
  open_.volume->run_background_work();
  EXPECT_LT(open_.stat("space.segment_bytes"), kFiles * kFileBytes / 2);
  add_files("reuses the space ");
  must(writer().checkpoint());
  EXPECT_EQ(first_difference(tuesday, tree_of(*reader.fs)), "");
  EXPECT_THAT(log_.lines(), testing::IsEmpty());
}

TEST_F(Snapshotted, AFullVolumeCleansUnderThem) {
  create({.cap_bytes = 62 * kMinSegmentBytes, .segment_bytes = kMinSegmentBytes});
  roll_one_snapshot();
  int added = 0;
  while (add_file(fs(), kRootIno, "new " + std::to_string(added), noise(1, kFileBytes)).ok())
    ++added;
  EXPECT_GT(added, kFiles);
  EXPECT_GT(open_.stat("space.repacked_bytes"), 0);
}

TEST_F(Snapshotted, WhatTheySharedIsSharedAfterItHasMoved) {
  create();
  roll_one_snapshot();
  must(fs().unlink({}, kRootIno, "10"));
  must(fs().unlink({}, kRootIno, "20"));
  must(add_file(fs(), kRootIno, "brief", noise(1, kFileBytes)));
  must(writer().create_snapshot("wednesday"));
  must(fs().unlink({}, kRootIno, "brief"));
  must(writer().checkpoint());
  for (int turn = 0; turn < 2; ++turn, compact()) {
    const auto about = [](uint64_t files) {
      return testing::AllOf(testing::Ge(files * kFileBytes), testing::Lt((files + 1) * kFileBytes));
    };
    EXPECT_THAT(exclusive_bytes(), testing::ElementsAre(about(2), about(1), about(0)));
  }
  EXPECT_GT(open_.stat("space.repacked_bytes"), 0);
}

TEST_F(Snapshotted, ARollbackIsAtomicAndKeepsTheOthers) {
  create();
  add_files("");
  must(writer().create_snapshot("early"));
  const Tree early = tree_of(fs());
  remove_most("");
  must(writer().create_snapshot("late"));
  const Tree late = tree_of(fs());
  const Ino last = must(add_file(fs(), kRootIno, "only in the log", "bytes"));
  must(fs().sync(last));
  const Tree present = tree_of(fs());
  open_ = {};

  EXPECT_EQ(roll_back("missing").code(), ENOENT);
  std::vector<std::shared_ptr<SimDisk>> images;
  disk_->set_hook([&](DiskOp op) {
    if (op == DiskOp::kSync) images.push_back(disk_->crash(images.size()));
    return Status();
  });
  must(roll_back("early"));
  disk_->set_hook(nullptr);
  for (const std::shared_ptr<SimDisk>& image : images) {
    must(verify_sim_volume(*image));
    const Tree found = tree_of(*must(open_sim_volume(*image, options_, environment_)).fs);
    EXPECT_TRUE(found == early || found == present);
  }

  mount();
  EXPECT_EQ(first_difference(early, tree_of(fs())), "");
  EXPECT_GT(must(add_file(fs(), kRootIno, "new")), last);
  EXPECT_NE(must(writer().hold()).superblock.timeline, Timeline{});
  must(writer().delete_snapshot("early"));
  remove_most("");
  compact();
  unmount();
  must(roll_back("late"));
  mount();
  EXPECT_EQ(first_difference(late, tree_of(fs())), "");
}

TEST_F(Snapshotted, AHeldStateStaysWholeWhileEverythingIsReplaced) {
  struct Held : ForwardingBackend {
    using ForwardingBackend::ForwardingBackend;
    Result<std::string> read_superblock() override { return encode_superblock(state.superblock); }
    HeldState state;
  };
  create();
  roll_one_snapshot();
  Held held(engine().backend());
  held.state = must(writer().hold());
  must(writer().delete_snapshot("tuesday"));
  for (int i = 0; i < kFiles; i += 10) must(fs().unlink({}, kRootIno, std::to_string(i)));
  compact();
  add_files("");
  environment_.sleep(10s);
  open_.volume->run_background_work();
  const Report report = must(check_volume(held));
  EXPECT_THAT(report.problems, testing::IsEmpty());
  EXPECT_EQ(report.files, kFiles / 10);

  held.state = {};
  compact();
  EXPECT_LT(open_.stat("space.segment_bytes"), kFiles * kFileBytes * 3 / 2);
}

}  // namespace
}  // namespace bigdir::test
