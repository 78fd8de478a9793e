#include <absl/base/config.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>

#include <csignal>

#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

bool holds_bytes(const UniqueFd& pipe) {
  int count = 0;
  return ::ioctl(pipe.get(), FIONREAD, &count) == 0 && count > 0;
}

TEST_P(EveryPlace, CtrlCEndsAWriteThatNobodyReads) {
  sh("mkdir d; seq 500000 >d/f; bigdir import d $P/; mkfifo pipe");
  for (const std::string verb : {"export $P/ -", "cat $P/f"}) {
    const UniqueFd pipe = open_file("pipe", O_RDWR | O_CLOEXEC);
    Process writer("exec env --default-signal=INT bigdir " + verb + " >pipe");
    ASSERT_TRUE(eventually([&] { return holds_bytes(pipe); }));
    writer.signal(SIGINT);
    EXPECT_EQ(writer.wait().code, 130) << verb;
  }
}

using Stopping = MountTest;

TEST_F(Stopping, CtrlCEndsAHoleThatIsSpelledOutAndLeavesNoArchive) {
  mount("mem:");
  sh("mkdir out; head -c 400K /dev/urandom >mnt/hole; truncate -s 1P mnt/hole");
  Process writer("exec env --default-signal=INT bigdir export mnt out/a.zip");
  ASSERT_TRUE(eventually([] { return !sh("find out -type f -size +0").empty(); }));
  writer.signal(SIGINT);
  EXPECT_EQ(writer.wait().code, 130);
  EXPECT_EQ(sh("ls out"), "");
}

TEST_F(Stopping, CtrlCEndsTheWaitForAServerThatHangs) {
  mount("mem:");
  sh("mkdir d; touch d/first; seq 100000 >d/large; tar -C d -cf a.tar first large; mkfifo pipe");
  const UniqueFd pipe = open_file("pipe", O_RDWR | O_CLOEXEC);
  Process import("exec env --default-signal=INT bigdir import pipe mnt");
  sh("head -c 512 a.tar >pipe");
  ASSERT_TRUE(eventually([] { return std::filesystem::exists("mnt/first"); }));
  stop_process(mounted().server().pid());
  sh("tail -c +513 a.tar >pipe");
  import.signal(SIGINT);
  const Ran ran = import.wait();
  mounted().server().signal(SIGCONT);
  EXPECT_EQ(ran.code, 130);
  EXPECT_THAT(ran.err, testing::Not(HasSubstr("imported so far")));
}

// ThreadSanitizer cannot lay out its memory beside such a stack.
#ifndef ABSL_HAVE_THREAD_SANITIZER
TEST_F(Stopping, AThreadThatCannotStartGivesOneLine) {
  sh("mkdir d; bigdir create v");
  // Each thread asks for a stack as large as the limit.
  const std::string limited = "ulimit -s $((1 << 40)); ";
  if (Process(limited + "bigdir --version").wait().code != 0) {
    SKIP_BECAUSE("the limit on stacks cannot be raised");
  }
  EXPECT_THAT(refusal(limited + "bigdir import d v:/"), HasSubstr("cannot start a thread"));
}
#endif

TEST_F(Stopping, MessagesHoldNoControls) {
  const std::string name = R"($'v\e\xc2\x9b\xe2\x80\xae')";
  const std::string shown = R"(v\033\302\233\342\200\256)";
  EXPECT_THAT(sh(fmt::format("bigdir create {0}; bigdir compact {0}", name)), HasSubstr(shown));
  EXPECT_THAT(refusal(fmt::format("bigdir cat {0}:/{0}", name)), HasSubstr(shown + ":/" + shown));
}

}  // namespace
}  // namespace bigdir::test
