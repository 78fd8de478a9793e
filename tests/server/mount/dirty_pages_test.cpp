// What programs have written shows to others while only the kernel has it.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/aio_abi.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/units.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

// A file that is mapped whole, and stays open. Every close would write its pages back.
class MappedFile {
 public:
  MappedFile(const std::string& path, size_t bytes)
      : file_(open_file(path, O_RDWR | O_CREAT)), bytes_(bytes) {
    if (::lseek(fd(), 0, SEEK_END) != static_cast<off_t>(bytes)) {
      CHECK(::ftruncate(fd(), static_cast<off_t>(bytes)) == 0);
    }
    pages_ = static_cast<char*>(::mmap(nullptr, bytes, PROT_WRITE, MAP_SHARED, fd(), 0));
    CHECK(pages_ != MAP_FAILED);
  }
  ~MappedFile() { ::munmap(pages_, bytes_); }

  int fd() const { return file_.get(); }
  void fill(size_t offset, size_t bytes) { std::memset(pages_ + offset, 'x', bytes); }

 private:
  const UniqueFd file_;
  const size_t bytes_;
  char* pages_;
};

struct stat status_of(const std::string& path) {
  struct stat status{};
  CHECK(::stat(path.c_str(), &status) == 0);
  return status;
}

std::pair<time_t, long> mtime_of(const std::string& path) {
  const timespec time = status_of(path).st_mtim;
  return {time.tv_sec, time.tv_nsec};
}

void set_times(int fd, time_t seconds) {
  const std::array<timespec, 2> times{{{seconds, 0}, {seconds, 0}}};
  CHECK(::futimens(fd, times.data()) == 0);
}

// These ask what cp and tar ask, since a child would close its copies of our descriptors.
class DirtyPagesOn : public MountTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped()) return;
    std::filesystem::create_directory("source");
    mount(GetParam());
  }
};

INSTANTIATE_TEST_SUITE_P(EverySource, DirtyPagesOn,
                         testing::Values("mem:", "--create data.bigdir",
                                         "--create -o writeback data.bigdir", "source"));

TEST_P(DirtyPagesOn, AMappedFileHasBlocks) {
  MappedFile file("mnt/a", kMiB);
  status_of("mnt/a");
  file.fill(kMiB / 2, 1);
  EXPECT_GT(status_of("mnt/a").st_blocks, 0);
}

TEST_P(DirtyPagesOn, MappedBytesAreNoHole) {
  constexpr off_t kPart = 64 * kKiB;
  MappedFile file("mnt/a", 8 * kPart);
  file.fill(2 * kPart, kPart);
  EXPECT_EQ(::lseek(file.fd(), 0, SEEK_DATA), 2 * kPart);
  file.fill(4 * kPart, kPart);
  EXPECT_EQ(::lseek(file.fd(), 3 * kPart, SEEK_DATA), 4 * kPart);
  // The first of these fills a whole hole, and the next one begins beyond stored data.
  file.fill(3 * kPart, kPart);
  file.fill(5 * kPart, kPart);
  EXPECT_GE(::lseek(file.fd(), 2 * kPart, SEEK_HOLE), 6 * kPart);
  EXPECT_EQ(errno_of(::lseek(file.fd(), 8 * kPart, SEEK_DATA)), ENXIO);
}

TEST_P(DirtyPagesOn, AFileThatIsStillOpenShowsAllItsBytes) {
  const UniqueFd file = open_file("mnt/a", O_WRONLY | O_CREAT);
  const std::string bytes(100'000, 'x');
  for (const off_t size : {100'000, 200'000}) {
    ASSERT_EQ(::write(file.get(), bytes.data(), bytes.size()), 100'000);
    EXPECT_GT(status_of("mnt/a").st_blocks, 0);
    EXPECT_EQ(::lseek(file.get(), size - 1, SEEK_DATA), size - 1);
    EXPECT_EQ(::lseek(file.get(), 0, SEEK_HOLE), size);
  }
}

TEST_P(DirtyPagesOn, ATimeThatIsSetOutlastsEarlierBytes) {
  // The pages come from a fault, from another's write, and from our own.
  sh("head -c 8K /dev/zero 1<>mnt/theirs");
  put_file("mnt/ours", "");
  put_file("mnt/ours", std::string(8 * kKiB, 'o'));
  status_of("mnt/ours");
  for (const std::string path : {"mnt/new", "mnt/theirs", "mnt/ours"}) {
    {
      MappedFile file(path, 8 * kKiB);
      file.fill(0, 1);
      set_times(file.fd(), 1000);
    }
    EXPECT_EQ(mtime_of(path).first, 1000) << path;
    MappedFile(path, 8 * kKiB).fill(1, 1);
    EXPECT_GT(mtime_of(path).first, 1000) << path;
  }
}

TEST_P(DirtyPagesOn, ALaterChangeNeverHasAnEarlierTime) {
  const UniqueFd written = open_file("mnt/written", O_WRONLY | O_CREAT);
  for (int i = 0; i < 50; ++i) {
    const std::string before = "mnt/before" + std::to_string(i);
    const std::string after = "mnt/after" + std::to_string(i);
    open_file(before, O_WRONLY | O_CREAT);
    // A change just after a stat moves the kernel's clock for files on, from Linux 6.13.
    put_file("beside", "x");
    status_of("beside");
    put_file("beside", "y");
    ASSERT_EQ(::write(written.get(), "x", 1), 1);
    std::filesystem::create_directory(after);
    ASSERT_LE(mtime_of(before), mtime_of("mnt/written"));
    ASSERT_LE(mtime_of("mnt/written"), mtime_of(after));
  }
}

using DirtyPages = MountTest;

TEST_F(DirtyPages, BufferedWritesKeepTheirTime) {
  mount("--create -o writeback data.bigdir");
  std::vector<UniqueFd> files;
  std::vector<std::pair<time_t, long>> times;
  const std::string bytes(2 * kMiB, 'x');
  for (const std::string path : {"mnt/0", "mnt/1", "mnt/2"}) {
    files.push_back(open_file(path, O_WRONLY | O_CREAT));
    ASSERT_EQ(::write(files.back().get(), bytes.data(), bytes.size()), std::ssize(bytes));
    times.push_back(mtime_of(path));
  }
  ASSERT_EQ(::syncfs(files[0].get()), 0);
  files.clear();
  unmount();
  mount("data.bigdir");
  EXPECT_EQ((std::vector{mtime_of("mnt/0"), mtime_of("mnt/1"), mtime_of("mnt/2")}), times);
}

TEST_F(DirtyPages, AMappingAndADirectWriterShareAPage) {
  mount("mem:");
  const UniqueFd direct = open_file("mnt/a", O_WRONLY | O_CREAT);
  MappedFile file("mnt/a", 4);
  file.fill(0, 1);
  ASSERT_EQ(::pwrite(direct.get(), "1", 1, 1), 1);
  file.fill(2, 1);
  ASSERT_EQ(::pwrite(direct.get(), "34", 2, 3), 2);
  EXPECT_EQ(sh("cat mnt/a"), "x1x34");
}

TEST_F(DirtyPages, OverwrittenFilesStayCachedAndHolesHaveNoBlocks) {
  mount("mem:");
  sh("head -c 64K /dev/urandom >a && touch mnt/{a,b} && tar cf a.tar a && "
     "tar --overwrite -b 256 -xf a.tar -C mnt && cp -p a mnt/b");
  const UniqueFd file = open_file("mnt/a", O_RDONLY);
  EXPECT_EQ(::lseek(file.get(), 0, SEEK_HOLE), 64 * kKiB);
  sh("cmp mnt/a a && cmp mnt/b a");
  EXPECT_EQ(mounted().stats()["op.read.count"], 0U);
  EXPECT_EQ(sh("truncate -s 1M mnt/hole && cat mnt/hole >/dev/null && stat -c %b mnt/hole"), "0\n");
}

TEST_F(DirtyPages, UmountTellsOfThoseThatCouldNotBeStored) {
  Mounted small("-o size=1M mem:", "mnt");
  MappedFile("mnt/a", 4 * kMiB).fill(0, 4 * kMiB);
  EXPECT_THAT(refusal("bigdir umount mnt"),
              testing::ContainsRegex("MiB written through mappings.* not stored: No space left"));
  EXPECT_EQ(small.server().wait().code, 1);
}

TEST_F(DirtyPages, TheyWaitForAHostThatIsBrieflyFull) {
  REQUIRE_ROOT();
  sh("mkdir host && mount -t tmpfs -o size=128M host host");
  mount("--create host/data.bigdir");
  sh("truncate -s 4M mnt/a && ! cat /dev/zero >host/filler && ! cat /dev/zero >mnt/filler");
  const uint64_t writes_before = mounted().stats()["op.write.count"];
  Process writer([] {
    MappedFile file("mnt/a", 4 * kMiB);
    file.fill(0, 4 * kMiB);
    return errno_of(::fsync(file.fd()));
  });
  ASSERT_TRUE(eventually([&] {
    Stats stats = mounted().stats();
    return stats["server.served_requests"] >= 4 || stats["op.write.count"] > writes_before;
  }));
  std::filesystem::remove("host/filler");
  EXPECT_EQ(writer.wait().code, 0);
  unmount();
  EXPECT_EQ(sh("bigdir cat host/data.bigdir:/a | tr -cd x | wc -c"), "4194304\n");
}

TEST_F(DirtyPages, TheyDoNotWaitForEverForSpace) {
  REQUIRE_ROOT();
  sh("mkdir host && mount -t tmpfs -o size=64M host host");
  for (const std::string source : {"-o size=8M capped.bigdir", "-o timeout=1 host/data.bigdir"}) {
    Mounted full("--create " + source, "mnt");
    {
      MappedFile file("mnt/a", 64 * kMiB);
      file.fill(0, 64 * kMiB);
      EXPECT_EQ(errno_of(::fsync(file.fd())), ENOSPC);
    }
    EXPECT_THAT(refusal("bigdir umount mnt"), testing::HasSubstr("not stored: No space left"));
  }
}

TEST_F(DirtyPages, ASyncedWriteToANewFileIsDurableWhenItReturns) {
  for (const auto& [options, flags] : {std::pair("defaults", O_DSYNC), {"sync", 0}}) {
    const std::string volume = std::string(options) + ".bigdir";
    Mounted killed("--create -o " + std::string(options) + " " + volume, "mnt");
    EXPECT_EQ(::write(open_file("mnt/a", O_WRONLY | O_CREAT | flags).get(), "N", 1), 1);
    killed.server().signal(SIGKILL);
    killed.server().wait();
    EXPECT_EQ(sh("bigdir umount mnt && bigdir cat " + volume + ":/a"), "N");
  }
}

TEST_F(DirtyPages, AnAsynchronousSyncedWriteIsDurableWhenItCompletes) {
  mount("--create data.bigdir");
  sh("head -c 4K /dev/zero >mnt/a && sync mnt/a");
  {
    const UniqueFd file = open_file("mnt/a", O_RDWR | O_DIRECT | O_DSYNC);
    alignas(4096) std::array<char, 4096> page{'N'};
    iocb request{};
    request.aio_lio_opcode = IOCB_CMD_PWRITE;
    request.aio_fildes = file.get();
    request.aio_buf = reinterpret_cast<uintptr_t>(page.data());
    request.aio_nbytes = page.size();
    iocb* list = &request;
    aio_context_t context = 0;
    io_event done{};
    if (::syscall(SYS_io_setup, 1, &context) != 0) SKIP_BECAUSE("no asynchronous I/O here");
    ASSERT_EQ(::syscall(SYS_io_submit, context, 1, &list), 1);
    ASSERT_EQ(::syscall(SYS_io_getevents, context, 1, 1, &done, nullptr), 1);
    mounted().server().signal(SIGKILL);
    ::syscall(SYS_io_destroy, context);
    EXPECT_EQ(done.res, 4096);
  }
  mounted().server().wait();
  forget_mount();
  EXPECT_EQ(sh("bigdir umount mnt && bigdir cat data.bigdir:/a | tr -d '\\0'"), "N");
}

}  // namespace
}  // namespace bigdir::test
