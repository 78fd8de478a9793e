#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "fs/proxy/proxy.h"
#include "server/fuse/cache_invalidator.h"
#include "server/fuse/request.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using Invalidation = MountTest;

TEST_F(Invalidation, AnImportShowsAtANameThatWasJustMissing) {
  mount("mem:");
  EXPECT_EQ(
      sh("mkdir d && echo x >d/f && test ! -e mnt/d && bigdir import d mnt/d >&2 && cat mnt/d/f"),
      "x\n");
}

TEST_F(Invalidation, ADirectoryShowsTheLinksThatAVerbGaveOrTook) {
  mount("mem:");
  EXPECT_EQ(sh("mkdir -p d/{a,b} mnt/d && stat -c %h mnt/d && bigdir import d mnt/d >&2 &&"
               "stat -c %h mnt/d && bigdir rm -r mnt/d/a && stat -c %h mnt/d"),
            "2\n4\n3\n");
}

TEST_F(Invalidation, AnOpenFileOfARemovedTreeLosesItsLink) {
  mount("mem:");
  put_file("mnt/tree/below/open", "x");
  const UniqueFd file = open_file("mnt/tree/below/open", O_RDONLY);
  const auto links = [&] {
    struct stat status{};
    CHECK(::fstat(file.get(), &status) == 0);
    return status.st_nlink;
  };
  EXPECT_EQ(links(), 1U);
  sh("bigdir rm -r mnt/tree");
  EXPECT_TRUE(eventually([&] { return links() == 0; }));
}

TEST(InvalidationInAKernelThatKeepsNegativeEntries, TakesEffectWhenTheyHaveExpired) {
  Environment& clock = Environment::system();
  fuse::KernelInodes inodes(100);
  fuse::CacheInvalidator invalidator(inodes);
  invalidator.start(-1, fuse::kFirstProtocolThatPrunes);  // Every notification fails.
  const Duration sent_at = clock.uptime();
  invalidator.negative_entries().add(kRootIno, "name");
  invalidator.invalidate({Change::Kind::kEntry, kRootIno, "name"});
  invalidator.flush();
  EXPECT_GE(clock.uptime(), sent_at + fuse::kShortEntryTimeout);
}

TEST(InvalidationInAKernelThatDoesNotAwaitWrites, IsFollowedByAWaitForPagesOnTheirWay) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const UniqueFd kernel(ends[0]);
  const UniqueFd device(ends[1]);
  int arriving = 3;
  fuse::KernelInodes inodes(100);
  fuse::CacheInvalidator invalidator(inodes);
  fuse::KernelDirtyPages pages(invalidator);
  pages.wait_for_in_flight_writes([&](Ino ino) { return ino == Ino{7} && --arriving > 0; });
  invalidator.start(device.get(), fuse::kFirstProtocolThatAwaitsWrites - 1);
  pages.write_back(Ino{7});
  EXPECT_EQ(arriving, 0);
}

TEST(InvalidationInAKernelThatCannotExpire, IsNotSentAndEntriesTimeOutSoon) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  const UniqueFd kernel(ends[0]);
  const UniqueFd device(ends[1]);
  const ScratchDir scratch;
  const auto fs = must(open_proxy(scratch.path(), {}));
  {
    fuse::Context context(*fs, {});
    context.protocol_minor = fuse::kFirstProtocolThatExpires - 1;
    EXPECT_EQ(fuse::entry_of(context, {.mode = S_IFDIR}).entry_timeout,
              fuse::kShortEntryTimeout.count());
    context.invalidator.start(device.get(), context.protocol_minor);
    const Duration sent_at = Environment::system().uptime();
    context.invalidator.invalidate({Change::Kind::kEntryStale, kRootIno, "name"});
    context.invalidator.flush();
    EXPECT_GE(Environment::system().uptime(), sent_at + fuse::kShortEntryTimeout);
    char byte = 0;
    EXPECT_EQ(errno_of(::read(kernel.get(), &byte, 1)), EAGAIN);
  }
  must(fs->close());
}

}  // namespace
}  // namespace bigdir::test
