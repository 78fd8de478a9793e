#include "server/fuse/signals.h"

#include <fmt/core.h>

#include <charconv>
#include <csignal>

#include "base/text.h"

namespace bigdir::fuse {
namespace {

template <class... Signals>
constexpr uint64_t signal_set(Signals... signals) {
  return ((uint64_t{1} << (signals - 1)) | ...);
}

constexpr uint64_t kHarmlessByDefault =
    signal_set(SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU);

uint64_t signal_set_in(std::string_view status, std::string_view field) {
  const std::string label = fmt::format("\n{}:\t", field);
  const size_t start = status.find(label);
  uint64_t set = 0;
  if (start == std::string_view::npos) return set;
  std::from_chars(status.data() + start + label.size(), status.data() + status.size(), set, 16);
  return set;
}

}  // namespace

PendingSignal pending_signal_of(pid_t thread) {
  const Result<std::string> status = read_text_file(fmt::format("/proc/{}/status", thread));
  return status.ok() ? pending_signal_in(*status) : PendingSignal::kUnknown;
}

PendingSignal pending_signal_in(std::string_view status) {
  const uint64_t pending = (signal_set_in(status, "SigPnd") | signal_set_in(status, "ShdPnd")) &
                           ~signal_set_in(status, "SigBlk") & ~signal_set_in(status, "SigIgn");
  if ((pending & ~signal_set_in(status, "SigCgt") & ~kHarmlessByDefault) != 0) {
    return PendingSignal::kFatal;
  }
  return (pending & signal_set(SIGINT, SIGTERM)) != 0 ? PendingSignal::kCaughtTermination
                                                      : PendingSignal::kNone;
}

}  // namespace bigdir::fuse
