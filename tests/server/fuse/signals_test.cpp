#include "server/fuse/signals.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>

namespace bigdir::fuse {
namespace {

// `disposition` is the line of /proc/PID/status that has the signal besides the pending one.
PendingSignal urgency_of(int signal, std::string_view disposition = "None") {
  return pending_signal_in(fmt::format("Name:\ta\nShdPnd:\t{0:016x}\n{1}:\t{0:016x}\n",
                                       uint64_t{1} << (signal - 1), disposition));
}

TEST(Signals, OnlyThoseThatEndAProgramOrAskItToAreUrgent) {
  for (const int signal : {SIGKILL, SIGINT, SIGQUIT, SIGALRM, SIGRTMAX}) {
    EXPECT_EQ(urgency_of(signal), PendingSignal::kFatal) << signal;
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    EXPECT_EQ(urgency_of(signal, "SigCgt"), PendingSignal::kCaughtTermination);
    EXPECT_EQ(urgency_of(signal, "SigBlk"), PendingSignal::kNone);
    EXPECT_EQ(urgency_of(signal, "SigIgn"), PendingSignal::kNone);
  }
  for (const int signal : {SIGALRM, SIGPROF, SIGHUP, SIGUSR1, SIGURG, SIGCHLD}) {
    EXPECT_EQ(urgency_of(signal, "SigCgt"), PendingSignal::kNone) << signal;
  }
  for (const int signal : {SIGTSTP, SIGSTOP, SIGWINCH}) {
    EXPECT_EQ(urgency_of(signal), PendingSignal::kNone) << signal;
  }
  EXPECT_EQ(pending_signal_of(0), PendingSignal::kUnknown);
}

}  // namespace
}  // namespace bigdir::fuse
