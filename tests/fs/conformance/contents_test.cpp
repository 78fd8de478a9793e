#include <random>

#include "fs/conformance/conformance.h"

namespace bigdir::test {
namespace {

constexpr int kPunchHole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

TEST_P(AnyFilesystem, ReadsStopAtTheEndAndGapsAreZeros) {
  const Ino file = make_file(kRootIno, "file", "ab");
  must(write_file(fs(), file, 9000, "z"));
  EXPECT_EQ(contents(file), "ab" + std::string(8998, '\0') + "z");
  EXPECT_EQ(must(read_file(fs(), file, 9000, 100)), "z");
  EXPECT_EQ(must(read_file(fs(), file, 9001, 100)), "");
}

TEST_P(AnyFilesystem, BytesCutOffDoNotComeBackWhenTheFileGrows) {
  const Ino file = make_file(kRootIno, "file", std::string(10'000, 'x'));
  must(fs().set_attr({}, file, {.size = 5000}));
  must(fs().set_attr({}, file, {.size = 10'000}));
  EXPECT_EQ(contents(file), std::string(5000, 'x') + std::string(5000, '\0'));
}

TEST_P(AnyFilesystem, MegabytesComeBackAsWritten) {
  std::string bytes;
  for (int i = 0; bytes.size() < 3 * kMiB; ++i) bytes += std::to_string(i * 7919LL) + "-------";
  const Ino file = make_file(kRootIno, "file");
  for (size_t offset = 0; offset < bytes.size(); offset += kMiB - 1) {
    must(write_file(fs(), file, offset, bytes.substr(offset, kMiB - 1)));
  }
  must(sync_file(fs(), file));
  EXPECT_TRUE(contents(file) == bytes);
}

TEST_P(StoredFilesystem, ATerabyteFileTakesOnlyItsWrittenPages) {
  constexpr uint64_t kFar = 5000 * kGiB;
  const Ino file = make_file(kRootIno, "file", "head");
  must(fs().write({}, file, kFar, "tail"));
  EXPECT_EQ(attr(file).size, kFar + 4);
  EXPECT_EQ(attr(file).blocks, 16);
  EXPECT_EQ(must(read_file(fs(), file, kFar - 1, 9)), std::string("\0tail", 5));
  EXPECT_EQ(must(fs().seek(file, 0, Seek::kHole)), kPageBytes);
  EXPECT_EQ(must(fs().seek(file, kPageBytes, Seek::kData)), kFar);
  EXPECT_EQ(must(fs().seek(file, kFar, Seek::kHole)), kFar + 4);
  EXPECT_EQ(fs().seek(file, kFar + 4, Seek::kHole).code(), ENXIO);

  EXPECT_EQ(must(fs().set_attr({}, file, {.size = kFar})).blocks, 8);
  EXPECT_EQ(fs().seek(file, kPageBytes, Seek::kData).code(), ENXIO);
}

TEST_P(StoredFilesystem, NoFileGrowsPastTheLargestOffset) {
  const Ino file = make_file(kRootIno, "file");
  EXPECT_EQ(must(fs().write({}, file, kMaxFileBytes - 2, "abcd")), 2);
  EXPECT_EQ(must(read_file(fs(), file, kMaxFileBytes - 2, 9)), "ab");
  EXPECT_EQ(must(fs().seek(file, kMaxFileBytes - 2, Seek::kHole)), kMaxFileBytes);
  EXPECT_EQ(fs().write({}, file, kMaxFileBytes, "x").code(), EFBIG);
  EXPECT_EQ(fs().write({}, file, UINT64_MAX, "x").code(), EFBIG);
  EXPECT_EQ(fs().set_attr({}, file, {.size = kMaxFileBytes + 1}).code(), EFBIG);
  EXPECT_EQ(fs().fallocate({}, file, 0, kMaxFileBytes, 1).code(), EFBIG);
  EXPECT_EQ(must(fs().set_attr({}, file, {.size = 0})).blocks, 0);
}

TEST_P(StoredFilesystem, FallocateSetsTheSizeUnlessToldToKeepIt) {
  const Ino file = make_file(kRootIno, "file", "abcd");
  must(fs().fallocate({}, file, FALLOC_FL_KEEP_SIZE, 0, 4));
  EXPECT_EQ(fs().fallocate({}, file, FALLOC_FL_KEEP_SIZE, 0, 100).code(), EOPNOTSUPP);
  must(fs().fallocate({}, file, 0, 0, 2));
  EXPECT_EQ(contents(file), "abcd");
  must(fs().fallocate({}, file, 0, 0, 5));
  must(fs().fallocate({}, file, FALLOC_FL_ZERO_RANGE, 3, 3));
  EXPECT_EQ(contents(file), std::string("abc\0\0\0", 6));
  must(fs().fallocate({}, file, FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE, 1, 1));
  must(fs().fallocate({}, file, 0, kPageBytes, 2 * kMiB));
  EXPECT_EQ(contents(file), std::string("a\0c", 3) + std::string(2 * kMiB + kPageBytes - 3, '\0'));
  EXPECT_EQ(must(fs().get_attr(file)).blocks * 512, 2 * kMiB + kPageBytes);

  EXPECT_EQ(fs().fallocate({}, file, 0, 0, 0).code(), EINVAL);
  EXPECT_EQ(fs().fallocate({}, file, FALLOC_FL_PUNCH_HOLE, 0, 1).code(), EOPNOTSUPP);
  EXPECT_EQ(fs().fallocate({}, file, FALLOC_FL_COLLAPSE_RANGE, 0, 4096).code(), EOPNOTSUPP);
}

// A file as a string, and which of its pages hold data.
struct SparseModel {
  std::string bytes;
  std::set<uint64_t> pages;

  void write(uint64_t offset, const std::string& written) {
    const uint64_t end = offset + written.size();
    bytes.resize(std::max(bytes.size(), end));
    bytes.replace(offset, written.size(), written);
    for (uint64_t page = offset / kPageBytes; page * kPageBytes < end; ++page) pages.insert(page);
  }

  void punch(uint64_t offset, uint64_t end) {
    if (offset >= bytes.size()) return;
    const uint64_t length = std::min(end, bytes.size()) - offset;
    bytes.replace(offset, length, length, '\0');
    std::erase_if(pages, [&](uint64_t page) {
      return page * kPageBytes >= offset && std::min((page + 1) * kPageBytes, bytes.size()) <= end;
    });
  }

  uint64_t seek(uint64_t offset, Seek what) const {
    while (offset < bytes.size() && pages.contains(offset / kPageBytes) != (what == Seek::kData)) {
      offset = round_up(offset + 1, kPageBytes);
    }
    return std::min(offset, bytes.size());
  }
};

TEST_P(StoredFilesystem, BytesHolesAndBlocksMatchAModel) {
  const Ino file = make_file(kRootIno, "file");
  SparseModel model;
  std::mt19937_64 random(1);
  const auto amount = [&](uint64_t pages) {
    const uint64_t bytes = random() % (pages * kPageBytes);
    return random() % 2 == 0 ? bytes : round_up(bytes, kPageBytes);
  };
  for (int step = 0; step < 2000; ++step) {
    const uint64_t offset = amount(40);
    const uint64_t length = std::max<uint64_t>(amount(step % 3 == 0 ? 20 : 1), 1);
    if (const uint64_t choice = random() % 16; choice < 9) {
      const std::string written(length, static_cast<char>('a' + step % 26));
      must(fs().write({}, file, offset, written));
      model.write(offset, written);
    } else if (choice < 14) {
      must(fs().fallocate({}, file, kPunchHole, offset, length));
      model.punch(offset, offset + length);
    } else if (choice < 15) {
      must(fs().set_attr({}, file, {.size = offset}));
      model.punch(offset, UINT64_MAX);
      model.bytes.resize(offset);
    } else {
      must(fs().sync(file));
    }

    ASSERT_TRUE(contents(file) == model.bytes) << "step " << step;
    ASSERT_EQ(attr(file).blocks, 8 * model.pages.size()) << "step " << step;
    const uint64_t from = amount(40);
    for (const Seek what : {Seek::kData, Seek::kHole}) {
      const Result<uint64_t> found = fs().seek(file, from, what);
      ASSERT_EQ(found.code() == ENXIO ? model.bytes.size() : must(found), model.seek(from, what));
    }
  }
}

TEST_P(StoredFilesystem, ACopyKeepsHoles) {
  constexpr uint64_t kSize = 5000 * kGiB;
  const Ino from = make_file(kRootIno, "from", "head");
  must(fs().write({}, from, kGiB, "middle"));
  must(fs().set_attr({}, from, {.size = kSize}));
  const Ino to = make_file(kRootIno, "to", std::string(100'000, 'x'));
  EXPECT_EQ(must(copy_file(fs(), from, to, {.length = UINT64_MAX})), kSize);
  EXPECT_EQ(attr(to).size, kSize);
  EXPECT_EQ(attr(to).blocks, 2 * kPageBytes / 512);
  EXPECT_TRUE(must(read_file(fs(), to, 0, 100'004)) == "head" + std::string(100'000, '\0'));
  EXPECT_EQ(must(read_file(fs(), to, kGiB, 6)), "middle");
}

TEST_P(StoredFilesystem, ALongCopyStopsShort) {
  const Ino from = make_file(kRootIno, "from");
  for (uint64_t page = 0; page < 200; page += 2) must(fs().write({}, from, page * kPageBytes, "x"));
  const Ino to = make_file(kRootIno, "to");
  const uint64_t first = must(fs().copy_range({}, from, to, {.length = kGiB}));
  EXPECT_GT(first, 0);
  EXPECT_LT(first, attr(from).size);
  must(copy_file(fs(), from, to, {first, first, kGiB}));
  EXPECT_TRUE(contents(to) == contents(from));
}

TEST_P(StoredFilesystem, ACopyWithinAFileMustNotOverlap) {
  const Ino file = make_file(kRootIno, "file", "abcdef");
  EXPECT_EQ(fs().copy_range({}, file, file, {0, 2, 3}).code(), EINVAL);
  EXPECT_EQ(must(fs().copy_range({}, file, file, {3, 6, 100})), 3);
  EXPECT_EQ(must(fs().copy_range({}, file, file, {9, 0, 100})), 0);
  EXPECT_EQ(contents(file), "abcdefdef");
}

}  // namespace
}  // namespace bigdir::test
