#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "base/result.h"
#include "server/control/socket.h"

namespace bigdir::cli {

// Long-running work, which calls `on_ready` once it has started well.
using Service = absl::FunctionRef<Status(absl::FunctionRef<void()> on_ready)>;

// A service in a process of its own, which goes on when this object or this process has gone.
class Daemon {
 public:
  // Returns when `service` is ready, or with its error if it ends before that. From then on it has
  // no terminal, and logs to syslog. Of our descriptors it gets only those in `kept`. Call before
  // starting threads.
  static Result<Daemon> start(Service service, std::vector<int> kept = {});

  // What the service returned, once its process has ended. Does not wait.
  std::optional<Status> outcome() const;

 private:
  Daemon(pid_t pid, ControlSocket reports) : pid_(pid), reports_(std::move(reports)) {}

  pid_t pid_;
  ControlSocket reports_;
};

// A descriptor that turns readable at SIGTERM, SIGINT or SIGHUP, which no longer end the process.
Result<int> catch_stop_signals();
// Whether any of them has come, other than a first SIGTERM.
bool must_stop_at_once();

}  // namespace bigdir::cli
