#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

namespace bigdir::fuse {

// Classifies a thread's pending signals, to decide whether to interrupt its request.
enum class PendingSignal : uint8_t {
  kNone,               // A timer, a child, Ctrl-Z: no program expects file I/O to fail for these.
  kCaughtTermination,  // SIGINT or SIGTERM, for which it has a handler.
  kFatal,              // It dies as soon as the call returns.
  kUnknown,            // It is in another PID namespace, or hidden from this user.
};

PendingSignal pending_signal_of(pid_t thread);
// The same from the text of /proc/THREAD/status.
PendingSignal pending_signal_in(std::string_view status);

}  // namespace bigdir::fuse
