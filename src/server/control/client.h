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

  // Returns once the server has admitted this user. ECONNREFUSED if no server listens.
  static Result<ControlClient> connect(const MountEntry& mount);

  // Sends a command's name and arguments, passes on its output, and returns its outcome.
  Status call(const ControlSocket::Message& command, OutputSink sink) const;
  Status call(const ControlSocket::Message& command) const;
  // For a command that exchanges packets of its own.
  const ControlSocket& socket() const { return socket_; }

 private:
  explicit ControlClient(ControlSocket socket) : socket_(std::move(socket)) {}

  ControlSocket socket_;
};

}  // namespace bigdir
