#include "server/fuse/signals.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>

namespace bigdir::fuse {
namespace {

// `disposition` is the line of /proc/PID/status that has the signal besides the pending one.
Urgency urgency_of(int signal, std::string_view disposition = "None") {
  return urgency_in(fmt::format("Name:\ta\nShdPnd:\t{0:016x}\n{1}:\t{0:016x}\n",
                                uint64_t{1} << (signal - 1), disposition));
}

TEST(Signals, OnlyThoseThatEndAProgramOrAskItToAreUrgent) {
  for (const int signal : {SIGKILL, SIGINT, SIGQUIT, SIGALRM, SIGRTMAX}) {
    EXPECT_EQ(urgency_of(signal), Urgency::kFatal) << signal;
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    EXPECT_EQ(urgency_of(signal, "SigCgt"), Urgency::kAskedToEnd);
    EXPECT_EQ(urgency_of(signal, "SigBlk"), Urgency::kNone);
    EXPECT_EQ(urgency_of(signal, "SigIgn"), Urgency::kNone);
  }
  for (const int signal : {SIGALRM, SIGPROF, SIGHUP, SIGUSR1, SIGURG, SIGCHLD}) {
    EXPECT_EQ(urgency_of(signal, "SigCgt"), Urgency::kNone) << signal;
  }
  for (const int signal : {SIGTSTP, SIGSTOP, SIGWINCH}) {
    EXPECT_EQ(urgency_of(signal), Urgency::kNone) << signal;
  }
  EXPECT_EQ(urgency_for(0), Urgency::kUnknown);
}

}  // namespace
}  // namespace bigdir::fuse
