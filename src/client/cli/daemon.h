#pragma once

#include <absl/functional/function_ref.h>

#include "base/result.h"

namespace bigdir::cli {

// Long-running work, which calls `on_ready` once it has started well.
using Service = absl::FunctionRef<Status(absl::FunctionRef<void()> on_ready)>;

// Runs `service` in a new process, and returns when it is ready, or with its error if it ends
// before that. From then on it has no terminal, and logs to syslog. Call before starting threads.
Status run_as_daemon(Service service);

// A descriptor that turns readable at SIGTERM, SIGINT or SIGHUP, which no longer end the process.
Result<int> catch_stop_signals();

}  // namespace bigdir::cli
