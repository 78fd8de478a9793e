#include "server/control/frames.h"

namespace bigdir::ops {
namespace {

// Each packet ends in one of these. A message of words ends in NUL.
constexpr char kMoreFollows = '+';
constexpr char kFrameEnds = '.';

}  // namespace

Status send_frame(const ControlSocket& socket, std::string_view frame, int descriptor) {
  std::string packet;
  do {
    packet = frame.substr(0, ControlSocket::kMaxMessageBytes - 1);
    frame.remove_prefix(packet.size());
    packet += frame.empty() ? kFrameEnds : kMoreFollows;
    TRY(socket.send_packet(packet, std::exchange(descriptor, -1)));
  } while (!frame.empty());
  return {};
}

Result<bool> receive_frame(const ControlSocket& socket, std::string& frame, size_t max_bytes,
                           UniqueFd* descriptor) {
  frame.clear();
  while (frame.size() <= max_bytes) {
    const std::string packet = TRY(socket.receive_packet(std::exchange(descriptor, nullptr)));
    if (packet.back() != kMoreFollows && packet.back() != kFrameEnds) {
      TRY(ControlSocket::outcome_in(ControlSocket::words_in(packet)));
      return false;
    }
    frame.append(packet, 0, packet.size() - 1);
    if (packet.back() == kFrameEnds) return true;
  }
  return Error(EMSGSIZE);
}

}  // namespace bigdir::ops
