#include "server/control/client.h"

#include "base/text.h"
#include "server/control/call_back.h"

namespace bigdir {

Result<ControlClient> ControlClient::connect(const MountEntry& mount, Duration timeout) {
  const auto owner = parse_number<uid_t>(mount.option("user_id").value_or(""));
  if (!owner) return Error(EINVAL, "not a FUSE mount");
  Result<ControlSocket> found = ControlSocket::connect(mount.device, *owner);
  if (found.code() == ECONNREFUSED) {
    if (Result<ControlSocket> caller = await_call_back(mount); caller.ok()) found = caller.take();
  }
  ControlSocket socket = TRY(std::move(found));
  if (!socket.ready(timeout)) return no_answer();
  TRY(socket.receive_status());
  return ControlClient(std::move(socket));
}

Status ControlClient::start(const Words& command, int descriptor) const {
  const std::string data = encode_words(command);
  if (data.size() > kMaxCommandBytes) return Error(EMSGSIZE).within("control socket");
  return socket_.send(data, descriptor);
}

Status ControlClient::call(const Words& command, OutputSink sink) const {
  TRY(start(command));
  for (std::string data; TRY(socket_.receive(data));) sink(TRY(decode_words(data)));
  return {};
}

}  // namespace bigdir
