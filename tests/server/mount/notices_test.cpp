#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "fs/posix/posix.h"
#include "fs/proxy/proxy.h"
#include "fs/ram/memory_store.h"
#include "server/fuse/notifier.h"
#include "server/fuse/request.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using Notices = MountTest;

TEST_F(Notices, AnImportShowsAtANameThatWasJustMissing) {
  mount("mem:");
  EXPECT_EQ(
      sh("mkdir d && echo x >d/f && test ! -e mnt/d && bigdir import d mnt/d >&2 && cat mnt/d/f"),
      "x\n");
}

TEST_F(Notices, AnOpenFileOfARemovedTreeLosesItsLink) {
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

TEST(NoticesToAKernelThatKeepsAbsence, TakeEffectWhenTheLeaseHasEnded) {
  Environment& clock = Environment::system();
  const auto fs = must(open_posix(open_memory({}, clock), {}, clock));
  {
    fuse::Context context(*fs, {});
    context.protocol_minor = fuse::kFirstProtocolThatKeepsAbsence;
    fuse::Notifier notifier(context, -1);  // Every notice fails.
    const Duration told = clock.uptime();
    context.absent_names.note(kRootIno, "name", told);
    notifier.release_name(kRootIno, "name");
    notifier.flush_names();
    EXPECT_GE(clock.uptime(), told + fuse::kNameLease);
  }
  must(fs->close());
}

TEST(NoticesToAKernelThatDoesNotAwaitWrites, AreFollowedByAWaitForPagesOnTheirWay) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  const UniqueFd kernel(ends[0]);
  const UniqueFd device(ends[1]);
  int arriving = 3;
  fuse::DirtyPages pages;
  pages.await_arrivals([&](Ino ino) { return ino == Ino{7} && --arriving > 0; });
  pages.attach(device.get());
  pages.collect(Ino{7});
  EXPECT_EQ(arriving, 0);
}

TEST(NoticesToAKernelThatCannotExpire, AreNotSentAndNamesAreLeased) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  const UniqueFd kernel(ends[0]);
  const UniqueFd device(ends[1]);
  const ScratchDir scratch;
  const auto fs = must(open_proxy(scratch.path(), {}));
  {
    fuse::Context context(*fs, {});
    context.protocol_minor = fuse::kFirstProtocolThatExpires - 1;
    EXPECT_EQ(fuse::entry_of(context, {.mode = S_IFDIR}).entry_timeout, fuse::kNameLease.count());
    fuse::Notifier notifier(context, device.get());
    const Duration told = Environment::system().uptime();
    notifier.expire_name(kRootIno, "name");
    notifier.flush_names();
    EXPECT_GE(Environment::system().uptime(), told + fuse::kNameLease);
    char byte = 0;
    EXPECT_EQ(errno_of(::read(kernel.get(), &byte, 1)), EAGAIN);
  }
  must(fs->close());
}

}  // namespace
}  // namespace bigdir::test
