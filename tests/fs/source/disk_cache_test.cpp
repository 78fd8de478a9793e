#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <random>
#include <thread>

#include "engine/backend/read_hints.h"
#include "fs/source/administration.h"
#include "fs/source/volumes.h"
#include "support/expect.h"
#include "support/log_capture.h"
#include "support/scratch_dir.h"

namespace bigdir {
namespace {

namespace host = std::filesystem;
using test::must;

class CachedVolume : public testing::Test {
 protected:
  static constexpr uint64_t kFiles = 12;
  static constexpr uint64_t kFileBytes = 90'000;

  static std::string contents(uint64_t seed, uint64_t file) {
    std::mt19937_64 random(seed * kFiles + file);
    std::string bytes(kFileBytes, '\0');
    for (size_t i = 0; i < bytes.size(); i += 100) bytes[i] = static_cast<char>(random());
    return bytes;
  }
  static Source source(const std::string& name = "data") { return must(parse_source(name)); }

  // A cap makes the segments small.
  void SetUp() override { must(create_source(source(), {.size_bytes = 32 * kMiB})); }

  static void fill(uint64_t seed, const std::string& name = "data") {
    const std::unique_ptr<LocalFilesystem> fs = must(open_volume_source(source(name), {})).fs;
    for (uint64_t file = 0; file < kFiles; ++file) put(*fs, seed, file);
    must(fs->close());
  }
  static void put(Filesystem& fs, uint64_t seed, uint64_t file) {
    const std::string name = std::to_string(file);
    (void)fs.unlink({}, kRootIno, name);
    const Ino ino = must(fs.make({}, {kRootIno, name}, {.mode = S_IFREG | 0644})).ino;
    must(fs.write({}, ino, 0, contents(seed, file)));
    fs.forget(ino, 1);
  }
  static bool has(Filesystem& fs, uint64_t seed, uint64_t file) {
    std::string bytes(kFileBytes, '?');
    const Result<Attr> attr = fs.lookup({}, kRootIno, std::to_string(file));
    return attr.ok() && fs.read(attr->ino, 0, bytes).ok() && bytes == contents(seed, file);
  }

  std::unique_ptr<LocalFilesystem> open(const std::string& name = "data") const {
    return must(open_volume_source(source(name), options_)).fs;
  }
  // Reads every file in a new opening. Returns how many reads the cache could not serve.
  uint64_t pass(uint64_t seed, const std::string& name = "data") const {
    const std::unique_ptr<LocalFilesystem> fs = open(name);
    for (uint64_t file = 0; file < kFiles; ++file) EXPECT_TRUE(has(*fs, seed, file)) << file;
    Stats stats;
    fs->report(stats);
    must(fs->close());
    EXPECT_EQ(stats.at("backend.read_bytes") == 0, stats.at("disk_cache.misses") == 0);
    return stats.at("disk_cache.misses");
  }

  std::vector<host::path> cached_files() const {
    std::vector<host::path> files(host::directory_iterator(directory_), {});
    std::ranges::sort(files);
    return files;
  }
  uint64_t cached_bytes() const {
    uint64_t bytes = 0;
    for (const host::path& file : cached_files()) bytes += host::file_size(file);
    return bytes;
  }

  const test::ScratchDir scratch_;
  const test::LogCapture log_;
  const std::string directory_ = "cache/bigdir-" + std::to_string(::geteuid());
  SourceOptions options_{.read_only = true, .cache = scratch_.path() + "/cache"};
};

TEST_F(CachedVolume, ItOutlivesItsUserAndIsPrivate) {
  fill(1);
  EXPECT_GT(pass(1), 0U);
  EXPECT_EQ(pass(1), 0U);
  EXPECT_EQ(host::status(directory_).permissions(), host::perms::owner_all);

  host::permissions(directory_, host::perms::others_exec, host::perm_options::add);
  EXPECT_NE(open_volume_source(source(), options_).error().message().find("closed to all others"),
            std::string::npos);
  host::rename(directory_, "elsewhere");
  host::permissions("elsewhere", host::perms::owner_all);
  host::create_directory_symlink("../elsewhere", directory_);
  EXPECT_EQ(open_volume_source(source(), options_).code(), EINVAL);
}

TEST_F(CachedVolume, DamageOnlyCostsReads) {
  fill(1);
  pass(1);
  std::mt19937_64 random(1);
  const std::vector<host::path> files = cached_files();
  for (size_t i = 0; i < files.size(); ++i) {
    const uint64_t place = random() % host::file_size(files[i]);
    if (i % 3 == 0) {
      host::resize_file(files[i], place);
    } else if (i % 3 == 1) {
      std::fstream(files[i]).seekp(static_cast<std::streamoff>(place)) << "damage";
    } else {
      host::copy_file(files[i - 1], files[i], host::copy_options::overwrite_existing);
    }
  }
  // No pointer's checksum covers a read of the backend.
  const auto cached = must(open_backend(source(), options_, OpenMode::kRead));
  const auto plain = must(open_backend(source(), {}, OpenMode::kRead));
  std::string expected(kSectorBytes * 8, '?');
  std::string found = expected;
  for (uint32_t slot = 0; slot < 6; ++slot) {
    must(cached->read({slot, slot + 100}, 0, found));
  }
  for (const host::path& file : cached_files())
    std::fstream(file).seekp(static_cast<std::streamoff>(random() % kSectorBytes)) << "damage";
  for (uint32_t slot = 0; slot < 6; ++slot) {
    must(plain->read({slot, slot + 100}, 0, expected));
    must(cached->read({slot, slot + 100}, 0, found));
    EXPECT_TRUE(found == expected);
  }
  EXPECT_GT(pass(1), 0U);
  EXPECT_EQ(pass(1), 0U);
  EXPECT_TRUE(log_.lines().empty());
}

TEST_F(CachedVolume, AFreshReadReplacesWhatIsCached) {
  fill(1);
  const auto cached = must(open_backend(source(), options_, OpenMode::kRead));
  const auto read = [&] {
    std::string bytes(3, '?');
    must(cached->read({2, 100}, 10, bytes));
    return bytes;
  };
  const std::string old = read();
  std::fstream("data").seekp(static_cast<std::streamoff>(3 * cached->segment_bytes() + 10))
      << "new";
  EXPECT_EQ(read(), old);
  {
    const FreshReads fresh;
    EXPECT_EQ(read(), "new");
  }
  EXPECT_EQ(read(), "new");
}

TEST_F(CachedVolume, OneThatIsDeletedInUseIsMadeAgain) {
  fill(1);
  const std::unique_ptr<LocalFilesystem> fs = open();
  for (uint64_t file = 0; file < kFiles; ++file) {
    if (file == 1) host::remove_all("cache");
    EXPECT_TRUE(has(*fs, 1, file));
  }
  EXPECT_GT(cached_bytes(), (kFiles - 2) * kFileBytes);
  EXPECT_TRUE(log_.lines().empty());
}

TEST_F(CachedVolume, ItKeepsToItsSizeByDroppingWhatWasUsedLeastRecently) {
  must(create_source(source("other"), {.size_bytes = 32 * kMiB}));
  must(create_source(source("third"), {.size_bytes = 32 * kMiB}));
  fill(1);
  fill(2, "other");
  fill(3, "third");
  options_.cache_bytes = 3 * kFiles * kFileBytes;
  pass(1);
  pass(2, "other");
  for (const host::path& file : cached_files())
    host::last_write_time(file, host::last_write_time(file) - std::chrono::hours(1));
  EXPECT_EQ(pass(1), 0U);
  pass(3, "third");
  EXPECT_LE(cached_bytes(), *options_.cache_bytes);
  EXPECT_EQ(pass(1), 0U);
  EXPECT_GT(pass(2, "other"), 0U);
}

TEST_F(CachedVolume, ADiskThatTakesNoMoreOnlyCostsReads) {
  fill(1);
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{10'000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const uint64_t misses = std::min(pass(1), pass(1));
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_GT(misses, 0U);
  pass(1);
  EXPECT_EQ(pass(1), 0U);
}

TEST_F(CachedVolume, CopiesThatHaveDivergedAreToldApartEvenInOnePlace) {
  host::copy_file("data", "twin");
  fill(1);
  fill(2, "twin");
  pass(1);
  pass(2, "twin");
  EXPECT_EQ(pass(1) + pass(2, "twin"), 0U);
  host::rename("twin", "data");
  EXPECT_GT(pass(2), 0U);
  EXPECT_EQ(pass(2), 0U);
  EXPECT_TRUE(log_.lines().empty());
}

TEST_F(CachedVolume, ARollbackKeepsIt) {
  fill(1);
  must(change_snapshots(source(), [](Snapshots& all) { return all.create("then"); }));
  pass(1);
  fill(2);
  pass(2);
  must(roll_back(source(), {}, "then", ""));
  EXPECT_LT(pass(1), 3U);
  fill(3);
  pass(3);
}

TEST_F(CachedVolume, ASegmentThatGrowsIsReadRightAndOnlyOnce) {
  SourceOptions writing = options_;
  writing.read_only = false;
  const std::unique_ptr<LocalFilesystem> writer = must(open_volume_source(source(), writing)).fs;
  for (uint64_t file = 0; file < kFiles; ++file) {
    put(*writer, 1, file);
    must(writer->sync(kRootIno));
    EXPECT_TRUE(has(*open(), 1, file));
    EXPECT_TRUE(has(*writer, 1, file));
  }
  must(writer->close());
  EXPECT_LT(pass(1), 3U);
}

// Each opening stands for a process: they share nothing but the directory.
TEST_F(CachedVolume, UsersThatEvictEachOthersFilesAllGetTheRightBytes) {
  fill(1);
  options_.cache_bytes = kFiles * kFileBytes / 2;
  std::vector<std::jthread> users;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    users.emplace_back([this, seed] {
      const std::unique_ptr<LocalFilesystem> fs = open();
      std::mt19937_64 random(seed);
      for (int i = 0; i < 40; ++i) EXPECT_TRUE(has(*fs, 1, random() % kFiles));
    });
  }
}

}  // namespace
}  // namespace bigdir
