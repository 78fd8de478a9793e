// Volumes written by earlier releases. A fixture never changes: for a new format, add another.

#include <zstd.h>

#include <filesystem>

#include "base/text.h"
#include "engine/backend/s3/rig/bucket_disk.h"
#include "fs/conformance/operations/files.h"
#include "fs/conformance/operations/walked_totals.h"
#include "fs/volume/diff.h"
#include "fs/volume/rig/volume_test.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

std::string unpacked(const std::string& path) {
  const std::string packed = must(read_text_file(path));
  std::string contents(ZSTD_getFrameContentSize(packed.data(), packed.size()), '\0');
  EXPECT_EQ(ZSTD_decompress(contents.data(), contents.size(), packed.data(), packed.size()),
            contents.size());
  return contents;
}

// What `bigdir_soak sample | zstd -19` gave: a log, an orphan, a snapshot, every kind of record.
class FormatOne : public VolumeTest {
 protected:
  static constexpr uint64_t kPresentDigest = 793525451514258523U;
  static constexpr uint64_t kSnapshotDigest = 16089229105710391687U;

  void SetUp() override {
    const std::string packed = must(read_text_file(BIGDIR_FIXTURES "/format-1.bigdir.zst"));
    std::string contents(kMiB, '\0');
    const size_t size =
        ZSTD_decompress(contents.data(), contents.size(), packed.data(), packed.size());
    ASSERT_FALSE(ZSTD_isError(size));
    disk_ = SimDisk::holding(contents.substr(0, size));
    options_ = {};
  }
};

TEST_F(FormatOne, PassesTheCheck) {
  const Report report = must(check_sim_volume(*disk_));
  EXPECT_EQ(report.problem_count, 0);
  EXPECT_EQ(report.files, 67);
  EXPECT_EQ(report.snapshots, 1);
}

TEST_F(FormatOne, OpensWholeWithItsSnapshot) {
  options_.read_only = true;
  mount();
  EXPECT_EQ(must(digest_of(fs())), kPresentDigest);
  EXPECT_EQ(must(fs().read_link(at("soft"))), "deep/er");
  EXPECT_EQ(at("linked"), at("deep/er/linked"));
  options_.snapshot = kSampleSnapshot;
  mount();
  EXPECT_EQ(must(digest_of(fs())), kSnapshotDigest);
}

TEST_F(FormatOne, FindsNamesThroughItsStoredIndex) {
  options_ = tiny_options();
  mount();
  at("many/file-9");
  EXPECT_GT(open_.stat("dirhash.buckets_read"), 0);
}

TEST_F(FormatOne, GetsItsTotalsFromTheFirstWriter) {
  options_.read_only = true;
  mount();
  EXPECT_EQ(must(fs().disk_usage({}, kRootIno)), std::nullopt);
  unmount();
  options_.read_only = false;
  mount();
  EXPECT_EQ(must(first_wrong_totals(fs())), "");
  EXPECT_EQ(must(fs().totals({}, kRootIno)).further_names, 1);
}

TEST_F(FormatOne, CanBeChanged) {
  mount();
  EXPECT_EQ(must(digest_of(fs())), kPresentDigest);
  must(add_file(fs(), at("many"), "new", "contents"));
  must(engine().writer()->delete_snapshot(kSampleSnapshot));
  must(engine().writer()->compact([](uint64_t) { return true; }));
  unmount();
  must(verify_sim_volume(*disk_));
}

// Written by the program of the first release. fixtures/README.md says how.
class FirstRelease : public VolumeTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    options_ = {.tuning = {.threads = false}};
    const std::string path = BIGDIR_FIXTURES "/befee06/" + GetParam();
    if (GetParam() != "bucket") {
      disk_ = SimDisk::holding(unpacked(path + ".zst"));
      return;
    }
    const auto disk = std::make_shared<BucketDisk>();
    for (const auto& file : std::filesystem::recursive_directory_iterator(path)) {
      if (file.is_directory()) continue;
      disk->bucket->put(file.path().lexically_relative(path).replace_extension(),
                        unpacked(file.path()));
    }
    disk_ = disk;
  }

  static bool has_snapshot() { return GetParam() == "snapshotted" || GetParam() == "bucket"; }
  Superblock superblock() const {
    return must(decode_superblock(must(must(read_sim_backend(*disk_))->read_superblock())));
  }
  std::string contents(std::string_view path) const {
    return must(read_file(fs(), at(path), 0, kMiB));
  }

  void expect_files(bool is_present) const {
    std::string numbers;
    for (int i = 1; i <= 3000; ++i) numbers += std::to_string(i) + "\n";
    EXPECT_EQ(contents("numbers"), numbers + (is_present ? "end\n" : ""));
    EXPECT_EQ(contents("sparse"), std::string(100'000, '\0') + "far");
    EXPECT_EQ(must(fs().read_link(at("soft"))), "numbers");
    EXPECT_EQ(at("many/hard"), at("numbers"));
    EXPECT_EQ(must(fs().get_xattr({}, at("numbers"), "user.colour")), "blue");
    EXPECT_EQ(must(names_in(fs(), at("many"))).size(), is_present ? 100 : 101);
    for (int i = is_present ? 2 : 1; i <= 100; i += 7)
      EXPECT_EQ(contents("many/" + std::to_string(i)), "file " + std::to_string(i) + "\n");
  }

  void expect_whole(const std::shared_ptr<SimDisk>& disk) {
    must(verify_sim_volume(*disk));
    VolumeOptions options = options_;
    options.read_only = true;
    open_ = must(open_sim_volume(*disk, options, environment_));
    expect_files(/*is_present=*/true);
    if (has_snapshot()) {
      options.snapshot = "before";
      open_ = must(open_sim_volume(*disk, options, environment_));
      expect_files(/*is_present=*/false);
    }
    unmount();
  }
};

TEST_P(FirstRelease, IsReadWholeAndLeftUnchanged) {
  disk_->set_hook([](DiskOp op) {
    EXPECT_EQ(op, DiskOp::kRead);
    return Status();
  });
  expect_whole(disk_);
  EXPECT_EQ(superblock().version, 1);
  EXPECT_EQ(superblock().closed_cleanly, GetParam() != "killed");
}

TEST_P(FirstRelease, ItsSnapshotCanBeComparedBeforeAndAfterTheUpgrade) {
  if (!has_snapshot()) return;
  const std::string name = must(list_snapshots(*must(read_sim_backend(*disk_)))).at(0).name;
  for (const char* when : {"before", "after"}) {
    std::set<std::string> lines;
    must(diff_volume(*must(read_sim_backend(*disk_)), name, "", options_, environment_,
                     [&](const PathChange& change) {
                       lines.insert(static_cast<char>(change.kind) + std::string(change.path));
                       return Status();
                     }));
    EXPECT_THAT(lines, testing::ElementsAre("-/many/1", "M/many/hard", "M/numbers")) << when;
    mount();
    unmount();
  }
}

TEST_P(FirstRelease, IsUpgradedByAWriterThatMayCrashAtAnyPoint) {
  const Uuid uuid = superblock().uuid;
  std::vector<std::shared_ptr<SimDisk>> images;
  disk_->set_hook([&](DiskOp op) {
    if (op != DiskOp::kRead) images.push_back(disk_->crash(images.size()));
    return Status();
  });
  mount();
  must(add_file(fs(), kRootIno, "new", "contents"));
  unmount();
  disk_->set_hook(nullptr);
  EXPECT_EQ(superblock().version, 2);
  EXPECT_EQ(superblock().uuid, uuid);
  expect_whole(disk_);

  EXPECT_GT(images.size(), 4);
  for (const std::shared_ptr<SimDisk>& image : images) {
    must(verify_sim_volume(*image));
    must(must(open_sim_volume(*image, options_, environment_)).fs->close());
    expect_whole(image);
  }
}

INSTANTIATE_TEST_SUITE_P(Format, FirstRelease,
                         testing::Values("plain", "compressed", "snapshotted", "killed", "bucket"));

using FormatTwo = VolumeTest;

TEST_F(FormatTwo, OutlivesTheLossOfItsFirstSectorsWithAllThatWasSynced) {
  for (const bool gives_errors : {false, true}) {
    create({.segment_bytes = 128 * kKiB});
    must(fs().sync(must(add_file(fs(), kRootIno, "file", "contents"))));
    open_ = {};
    for (uint64_t sector = 0; sector < 4; ++sector)
      disk_->destroy_sector(sector * kSectorBytes, gives_errors);
    mount();
    EXPECT_EQ(must(read_file(fs(), at("file"), 0, 100)), "contents");
    unmount();
    EXPECT_THAT(must(check_sim_volume(*disk_)).notes, testing::IsEmpty());
  }
}

}  // namespace
}  // namespace bigdir::test
