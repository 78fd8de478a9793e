// Volumes written by earlier releases. A fixture never changes: for a new format, add another.

#include <zstd.h>

#include "base/text.h"
#include "fs/volume/rig/volume_test.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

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

TEST_F(FormatOne, CanBeChanged) {
  mount();
  EXPECT_EQ(must(digest_of(fs())), kPresentDigest);
  must(add_file(fs(), at("many"), "new", "contents"));
  must(engine().writer()->delete_snapshot(kSampleSnapshot));
  must(engine().writer()->compact([](uint64_t) { return true; }));
  unmount();
  must(verify_sim_volume(*disk_));
}

}  // namespace
}  // namespace bigdir::test
