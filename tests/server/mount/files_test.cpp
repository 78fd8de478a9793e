#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include <cstring>

#include "base/units.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

TEST_P(EveryStore, OpeningWithTruncationEmptiesTheFile) {
  mount_with();
  sh("echo a long first version >mnt/a; echo short >mnt/a");
  remount();
  EXPECT_EQ(sh("cat mnt/a"), "short\n");
}

TEST_P(EveryStore, AFileCreatedReadOnlyCanBeWrittenByItsCreator) {
  mount_with();
  const UniqueFd file(::open("mnt/a", O_CREAT | O_EXCL | O_WRONLY, 0));
  EXPECT_EQ(::write(file.get(), "x", 1), 1);
  EXPECT_EQ(::ftruncate(file.get(), 0), 0);
  EXPECT_EQ(errno_of(::open("mnt/a", O_CREAT | O_EXCL | O_WRONLY, 0)), EEXIST);
}

TEST_P(EveryStore, SharedMappingsAndSystemCallsSeeEachOther) {
  mount_with();
  put_file("mnt/a", std::string(10'000, '.'));
  {
    const UniqueFd file = open_file("mnt/a", O_RDWR);
    void* mapping = ::mmap(nullptr, 10'000, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    ASSERT_NE(mapping, MAP_FAILED);
    char* bytes = static_cast<char*>(mapping);
    EXPECT_EQ(::pwrite(file.get(), "w", 1, 4095), 1);
    EXPECT_EQ(bytes[4095], 'w');
    EXPECT_EQ(Process([&] { return bytes[4096] = 'm', 0; }).wait().code, 0);
    EXPECT_EQ(must(read_text_file("mnt/a")).substr(4094, 4), ".wm.");
    ::munmap(mapping, 10'000);
  }
  remount();
  EXPECT_EQ(must(read_text_file("mnt/a")), std::string(4095, '.') + "wm" + std::string(5903, '.'));
}

TEST_P(EveryStore, LocksExcludeEachOther) {
  mount_with();
  const UniqueFd first = open_file("mnt/a", O_CREAT | O_RDWR);
  const UniqueFd second = open_file("mnt/a", O_RDWR);
  const auto lock = [](const UniqueFd& file, off_t start) {
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 10};
    return errno_of(::fcntl(file.get(), F_OFD_SETLK, &range));
  };
  EXPECT_EQ(lock(first, 0), 0);
  EXPECT_EQ(lock(second, 9), EAGAIN);
  EXPECT_EQ(lock(second, 10), 0);
  EXPECT_EQ(::flock(first.get(), LOCK_EX), 0);
  EXPECT_EQ(errno_of(::flock(second.get(), LOCK_SH | LOCK_NB)), EWOULDBLOCK);
}

TEST_P(EveryStore, AnUnlinkedFileLivesUntilItIsClosed) {
  mount_with();
  const auto inodes = [&] { return mounted().stats()["space.used_inodes"]; };
  const uint64_t before = inodes();
  {
    const UniqueFd file = open_file("mnt/a", O_CREAT | O_RDWR);
    ASSERT_EQ(::unlink("mnt/a"), 0);
    ASSERT_EQ(::write(file.get(), "orphan", 6), 6);
    ASSERT_EQ(::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED), 0);
    std::string bytes(6, '\0');
    EXPECT_EQ(::pread(file.get(), bytes.data(), bytes.size(), 0), 6);
    EXPECT_EQ(bytes, "orphan");
    EXPECT_EQ(inodes(), before + 1);
  }
  EXPECT_TRUE(eventually([&] { return inodes() == before; }));
}

TEST_P(EveryStore, ASparseFileOfTerabytesShowsItsHoles) {
  constexpr off_t kFar = off_t{5} << 40;
  mount_with();
  sh("head -c 16K /dev/urandom >mnt/a && fallocate -p -o 4K -l 8K mnt/a");
  ASSERT_EQ(::pwrite(open_file("mnt/a", O_WRONLY).get(), "x", 1, kFar), 1);
  remount();
  const UniqueFd file = open_file("mnt/a", O_RDONLY);
  EXPECT_EQ(::lseek(file.get(), 0, SEEK_HOLE), 4096);
  EXPECT_EQ(::lseek(file.get(), 4096, SEEK_DATA), 12288);
  EXPECT_EQ(::lseek(file.get(), 16384, SEEK_DATA), kFar);
  EXPECT_EQ(errno_of(::lseek(file.get(), kFar + 1, SEEK_DATA)), ENXIO);
  EXPECT_EQ(errno_of(::lseek(file.get(), -1, SEEK_DATA)), ENXIO);
}

TEST_P(EveryStore, LargeTransfersArriveWhole) {
  mount_with();
  sh("head -c 20000001 /dev/urandom >original && dd if=original of=mnt/a bs=3M");
  remount();
  sh("cmp original mnt/a && dd if=mnt/a iflag=direct bs=4M | cmp original -");
}

TEST_P(EveryStore, TimesKeepTheirNanosecondsBefore1970) {
  mount_with();
  sh("touch -d '1931-02-03 04:05:06.123456789 UTC' mnt/a");
  remount();
  EXPECT_EQ(sh("TZ=UTC stat -c %y mnt/a"), "1931-02-03 04:05:06.123456789 +0000\n");
}

TEST_P(EveryStore, NamesHoldAnyBytesUpTo255) {
  mount_with();
  std::string name;
  for (int byte = 1; byte < 256; ++byte) name += byte == '/' ? '_' : static_cast<char>(byte);
  put_file("mnt/" + name, "");
  EXPECT_EQ(errno_of(::mkdir(("mnt/" + name + "x").c_str(), 0755)), ENAMETOOLONG);
  remount();
  EXPECT_EQ(std::filesystem::directory_iterator("mnt")->path().filename(), name);
}

TEST_P(EveryStore, AFullFilesystemSaysSoAndRecovers) {
  mount_with("size=64M");
  struct statvfs space{};
  ASSERT_EQ(::statvfs("mnt", &space), 0);
  EXPECT_LE(space.f_blocks * space.f_frsize, 64 * kMiB);
  EXPECT_GE(space.f_bavail * space.f_frsize, 16 * kMiB);
  EXPECT_EQ(space.f_namemax, 255U);
  const Ran overflow = Process("LC_ALL=C dd if=/dev/urandom of=mnt/a bs=1M count=65").wait();
  EXPECT_NE(overflow.err.find("No space left"), std::string::npos) << overflow.err;
  sh("rm mnt/a");
  // The kernel tells of the last use of the file a moment after unlink has returned.
  EXPECT_TRUE(
      eventually([] { return Process("head -c 8M /dev/urandom >mnt/b").wait().code == 0; }));
}

}  // namespace
}  // namespace bigdir::test
