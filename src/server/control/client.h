#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "base/mount_table.h"
#include "server/control/socket.h"

namespace bigdir {

// Runs commands in the server of a live mount.
class ControlClient {
 public:
  using OutputSink = absl::FunctionRef<void(std::span<const std::string> words)>;
  static void ignore_output(std::span<const std::string> /*words*/) {}

  // Returns once the server has admitted this user. ECONNREFUSED if no server listens.
  static Result<ControlClient> connect(const MountEntry& mount,
                                       Duration timeout = std::chrono::seconds(20));
  static Error no_answer() { return Error(Error::kTimedOut, "its server does not answer"); }

  // Sends a command's name and arguments, passes on its output, and returns its status.
  Status call(const Words& command, OutputSink sink = ignore_output) const;
  // The same, on a connection of its own.
  static Status call_once(const MountEntry& mount, const Words& command,
                          OutputSink sink = ignore_output) {
    return TRY(connect(mount)).call(command, sink);
  }
  // Only sends a command. The caller continues the exchange through `socket`.
  Status start(const Words& command, int descriptor = -1) const;
  const ControlSocket& socket() const { return socket_; }

 private:
  explicit ControlClient(ControlSocket socket) : socket_(std::move(socket)) {}

  ControlSocket socket_;
};

}  // namespace bigdir
