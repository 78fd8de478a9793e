#include <fmt/core.h>

#include "fs/conformance/operations/files.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/records.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

class Extents : public VolumeTest {
 protected:
  static constexpr uint64_t kExtents = 16;

  void SetUp() override {
    options_.dirty_bytes = 8 * kMiB;
    create({.compress = true});
  }

  // Each page repeats the one before it, which only an extent can make use of.
  static std::string similar_pages() {
    std::string bytes;
    for (uint64_t page = 0; page < kExtents * kPagesPerExtent; ++page)
      bytes += fmt::format("{:8}", page) + noise(page / kPagesPerExtent, kPageBytes - 8);
    return bytes;
  }

  uint64_t records_of(Ino file) {
    uint64_t count = 0;
    must(engine().view([&](kv::ReadTransaction& tx) {
      count = 0;
      return tx.scan(KeyRange::from(page_key(file, 0)),
                     [&](Key, std::string_view) -> Result<bool> { return ++count > 0; });
    }));
    return count;
  }

  Pointer first_extent_of(Ino file) {
    Pointer pointer;
    must(engine().view([&](kv::ReadTransaction& tx) -> Status {
      pointer = TRY(tx.page_pointer(extent_key(file, 0))).value();
      return {};
    }));
    return pointer;
  }

  uint64_t bytes_written_by(const auto& work) {
    must(fs().sync(kRootIno));
    const uint64_t before = open_.stat("backend.written_bytes");
    work();
    must(fs().sync(kRootIno));
    return open_.stat("backend.written_bytes") - before;
  }

  void expect_stored(const std::string& expected) {
    unmount();
    must(verify_sim_volume(*disk_));
    mount();
    EXPECT_TRUE(must(read_file(fs(), at("file"), 0, expected.size() + 1)) == expected);
  }

  std::string contents_ = similar_pages();
};

TEST_F(Extents, FormWhateverTheSizeOfTheWrites) {
  for (const size_t size :
       {size_t{1000}, kPageBytes, size_t{10240}, 100 * kKiB, contents_.size()}) {
    create({.compress = true});
    const Ino file = must(add_file(fs(), kRootIno, "file"));
    const uint64_t written = bytes_written_by([&] {
      for (size_t done = 0; done < contents_.size(); done += size)
        must(write_file(fs(), file, done, contents_.substr(done, size)));
    });
    EXPECT_EQ(records_of(file), kExtents) << size;
    EXPECT_LT(written, contents_.size() / 4) << size;
    expect_stored(contents_);
  }
}

TEST_F(Extents, AreNotUsedWithoutCompression) {
  create({});
  EXPECT_EQ(records_of(must(add_file(fs(), kRootIno, "file", contents_))),
            kExtents * kPagesPerExtent);
}

TEST_F(Extents, OnlyTheFirstSmallOverwriteStoresAWholeOne) {
  const Ino file = must(add_file(fs(), kRootIno, "file", contents_));
  const auto overwrite = [&](uint64_t offset) {
    contents_.replace(offset, 3, "new");
    return bytes_written_by([&] { must(fs().write({}, file, offset, "new")); });
  };
  const uint64_t first = overwrite(kExtentBytes + 5);
  for (uint64_t page = 1; page < kPagesPerExtent; ++page)
    EXPECT_LT(overwrite(kExtentBytes + page * kPageBytes + 9) + 6 * kPageBytes, first);
  EXPECT_EQ(records_of(file), kExtents - 1 + kPagesPerExtent);
  expect_stored(contents_);
}

TEST_F(Extents, OneThatIsReadInPiecesIsFetchedOnce) {
  must(add_file(fs(), kRootIno, "file", contents_));
  options_.tuning.cache_bytes = kMiB;
  remount();
  const Ino file = at("file");
  must(read_file(fs(), file, 0, contents_.size()));
  const uint64_t before = open_.stat("backend.reads");
  for (uint64_t offset = 0; offset < contents_.size(); offset += 512)
    ASSERT_EQ(must(read_file(fs(), file, offset, 512)), contents_.substr(offset, 512));
  EXPECT_EQ(open_.stat("backend.reads") - before, kExtents);
}

TEST_F(Extents, CanBeOverwrittenAndCutInAFullVolume) {
  create({.cap_bytes = 32 * kMiB, .compress = true, .segment_bytes = kMiB});
  const Ino file = must(add_file(fs(), kRootIno, "file"));
  std::string contents;
  for (std::string piece;
       fs().write({}, file, contents.size(), piece = noise(contents.size() + 1, 2 * kExtentBytes))
           .ok();)
    contents += piece;
  ASSERT_GT(contents.size(), 8 * kMiB);
  for (uint64_t offset = kPageBytes; offset < contents.size(); offset += 5 * kExtentBytes) {
    const std::string page = noise(offset, kPageBytes);
    must(fs().write({}, file, offset, page));
    contents.replace(offset, kPageBytes, page);
  }
  contents.resize(2 * kExtentBytes + 7);
  must(fs().set_attr({}, file, {.size = contents.size()}));
  expect_stored(contents);
}

TEST_F(Extents, SurviveCleaning) {
  const Ino file = must(add_file(fs(), kRootIno, "file", contents_));
  must(add_file(fs(), kRootIno, "dead", noise(1, kMiB)));
  remount();
  const Pointer before = first_extent_of(file);
  must(fs().unlink({}, kRootIno, "dead"));
  must(open_.volume->maintenance().compact([](uint64_t) { return true; }));
  EXPECT_NE(first_extent_of(file).segment, before.segment);
  EXPECT_EQ(records_of(file), kExtents);
  expect_stored(contents_);
}

TEST_F(Extents, DamageCostsOnlyTheOneThatItHits) {
  must(add_file(fs(), kRootIno, "file", contents_));
  unmount();
  disk_->flip_bit(disk_->contents().find(contents_.substr(kExtentBytes + 100, 16)), 0);
  const auto salvaged = must(open_posix(open_memory({}, environment_), {}, environment_));
  for (const Report& report : {must(check_sim_volume(*disk_)),
                               must(salvage_volume(*must(read_sim_backend(*disk_)), *salvaged))}) {
    ASSERT_EQ(report.problems.size(), 1U);
    EXPECT_THAT(report.problems[0].message, testing::HasSubstr("bytes 32768 to 65535 are lost"));
  }
  contents_.replace(kExtentBytes, kExtentBytes, kExtentBytes, '\0');
  EXPECT_TRUE(must(read_file(*salvaged, must(ino_at(*salvaged, "file")), 0, kMiB)) == contents_);
}

}  // namespace
}  // namespace bigdir::test
