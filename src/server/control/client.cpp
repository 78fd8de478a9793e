#include "server/control/client.h"

#include "base/text.h"

namespace bigdir {

Result<ControlClient> ControlClient::connect(const MountEntry& mount) {
  constexpr std::chrono::seconds kAdmissionLimit{20};
  const auto owner = parse_number<uid_t>(mount.option("user_id").value_or(""));
  if (!owner) return Error(EINVAL, "not a FUSE mount");
  ControlSocket socket = TRY(ControlSocket::connect(mount.device, *owner));
  if (!socket.ready(kAdmissionLimit)) return Error(Error::kTimedOut, "its server does not answer");
  TRY(ControlSocket::outcome_in(TRY(socket.receive())));
  return ControlClient(std::move(socket));
}

Status ControlClient::call(const ControlSocket::Message& command, OutputSink sink) const {
  TRY(socket_.send(command));
  while (true) {
    const ControlSocket::Message reply = TRY(socket_.receive());
    if (reply[0] != kOutputWord) return ControlSocket::outcome_in(reply);
    sink(std::span(reply).subspan(1));
  }
}

Status ControlClient::call(const ControlSocket::Message& command) const {
  return call(command, [](std::span<const std::string>) {});
}

}  // namespace bigdir
