#include "server/control/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "base/text.h"
#include "ops/bulk/wire.h"

namespace bigdir {
namespace {

// A server may outlive an upgrade. Raise this with any change to what crosses the socket.
constexpr uint8_t kControlVersion = 3;
constexpr std::string_view kSocketErrorPrefix = "control socket";

// Socket names are abstract, so a crash leaves nothing behind and no directory must be agreed on.
// They end in a random number, so that nobody can bind a server's name before it does.
std::string name_prefix(std::string_view device) { return fmt::format("bigdir/{}/", device); }

// A message is any number of kPartial packets, then one of the others.
enum class PacketType : uint8_t { kPartial, kData, kStatus };

// A packet as sendmsg and recvmsg take it. There is room for one descriptor, and the kernel closes
// any more that a peer sends.
struct Packet {
  Packet(char* payload, size_t bytes, bool has_descriptor)
      : parts{{{&version, 1}, {&type, 1}, {payload, bytes}}} {
    rights()->cmsg_len = CMSG_LEN(sizeof(int));
    rights()->cmsg_level = SOL_SOCKET;
    rights()->cmsg_type = SCM_RIGHTS;
    header.msg_controllen = has_descriptor ? rights()->cmsg_len : 0;
  }
  cmsghdr* rights() { return reinterpret_cast<cmsghdr*>(control); }

  uint8_t version = kControlVersion;
  PacketType type = PacketType::kPartial;
  static constexpr ssize_t kPrefixBytes = sizeof version + sizeof type;
  std::array<iovec, 3> parts;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size(), .msg_control = control};
};

Status send_message(int socket, PacketType type, std::string_view data, int descriptor) {
  do {
    const size_t bytes = std::min(data.size(), ControlSocket::kMaxPayloadBytes);
    Packet packet(const_cast<char*>(data.data()), bytes, descriptor >= 0);
    std::memcpy(CMSG_DATA(packet.rights()), &descriptor, sizeof descriptor);
    descriptor = -1;
    data.remove_prefix(bytes);
    if (data.empty()) packet.type = type;
    if (TEMP_FAILURE_RETRY(::sendmsg(socket, &packet.header, MSG_NOSIGNAL)) >= 0) continue;
    // EPIPE would be mistaken for a closed standard output.
    if (errno == EPIPE) return Error(ECONNRESET, "the server has ended");
    return Error::from_errno(kSocketErrorPrefix);
  } while (!data.empty());
  return {};
}

// Appends the payload to `data`.
Result<PacketType> receive_packet(int socket, std::string& data, UniqueFd* descriptor) {
  const size_t start = data.size();
  data.resize(start + ControlSocket::kMaxPayloadBytes);
  Packet packet(&data[start], ControlSocket::kMaxPayloadBytes, descriptor != nullptr);
  const ssize_t count = TEMP_FAILURE_RETRY(::recvmsg(socket, &packet.header, MSG_CMSG_CLOEXEC));
  if (count >= 0 && descriptor != nullptr && packet.header.msg_controllen > 0) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(packet.rights()), sizeof received);
    *descriptor = UniqueFd(received);
  }
  if (count < Packet::kPrefixBytes) return Error(ECONNRESET, "the server ended without an answer");
  if (packet.version != kControlVersion) {
    return Error(EPROTONOSUPPORT, "its server is another version of bigdir");
  }
  data.resize(start + count - Packet::kPrefixBytes);
  return packet.type;
}

using Attach = int (*)(int, const sockaddr*, socklen_t);

Result<UniqueFd> attached_socket(std::string_view name, Attach attach) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return Error::from_errno(kSocketErrorPrefix);
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  if (attach(fd.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    return Error::from_errno(kSocketErrorPrefix);
  }
  return fd;
}

}  // namespace

Result<UniqueFd> ControlSocket::listen(std::string_view device) {
  const auto name = fmt::format("{}{:016x}", name_prefix(device), Environment::system().random());
  UniqueFd fd = TRY(attached_socket(name, ::bind));
  if (::listen(fd.get(), SOMAXCONN) != 0) return Error::from_errno(kSocketErrorPrefix);
  return fd;
}

Result<ControlSocket> ControlSocket::connect(std::string_view device, uid_t owner) {
  const std::string sockets = TRY(read_text_file("/proc/net/unix"));
  const std::string marker = " @" + name_prefix(device);
  for (const std::string_view line : split(sockets, '\n')) {
    const size_t start = line.find(marker);
    if (start == std::string_view::npos) continue;
    Result<UniqueFd> fd = attached_socket(line.substr(start + 2), ::connect);
    if (!fd.ok() || ::fcntl(fd->get(), F_SETFL, 0) != 0) continue;
    ControlSocket candidate(fd.take());
    if (TRY(candidate.peer()).uid == owner) return candidate;
  }
  return Error(ECONNREFUSED, "its server cannot be reached");
}

Result<Peer> ControlSocket::peer() const {
  ucred credentials{};
  socklen_t bytes = sizeof credentials;
  if (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) != 0) {
    return Error::from_errno(kSocketErrorPrefix);
  }
  Peer peer{.uid = credentials.uid, .gid = credentials.gid};
  // The first call, with an empty buffer, gets the size.
  bytes = 0;
  while (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &bytes) != 0) {
    if (errno != ERANGE) return Error::from_errno(kSocketErrorPrefix);
    peer.groups.resize(bytes / sizeof(gid_t));
  }
  return peer;
}

Status ControlSocket::send(std::string_view data, int descriptor) const {
  return send_message(fd_.get(), PacketType::kData, data, descriptor);
}

Status ControlSocket::send_status(const Status& status) const {
  std::string data;
  if (!status.ok()) ops::put_error(data, status.error());
  return send_message(fd_.get(), PacketType::kStatus, data, -1);
}

Result<bool> ControlSocket::receive(std::string& data, size_t max_bytes,
                                    UniqueFd* descriptor) const {
  data.clear();
  PacketType type = PacketType::kPartial;
  while (type == PacketType::kPartial) {
    type = TRY(receive_packet(fd_.get(), data, std::exchange(descriptor, nullptr)));
    if (data.size() > max_bytes) return Error(EMSGSIZE).within(kSocketErrorPrefix);
  }
  if (type == PacketType::kData) return true;
  if (data.empty()) return false;
  Decoder in(data);
  const Error error = ops::take_error(in);
  return in.done() ? error : malformed_message();
}

Status ControlSocket::receive_status() const {
  std::string data;
  return TRY(receive(data)) ? malformed_message() : Status();
}

bool ControlSocket::ready(Duration timeout) const {
  pollfd wanted{.fd = fd_.get(), .events = POLLIN};
  const auto timeout_ms = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
  return TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(timeout_ms))) > 0;
}

void ControlSocket::hang_up() const { ::shutdown(fd_.get(), SHUT_RDWR); }

std::string encode_words(std::span<const std::string> words) {
  std::string data;
  for (const std::string& word : words) ops::put_text(data, word);
  return data;
}

Result<Words> decode_words(std::string_view data) {
  Words words;
  Decoder in(data);
  while (in.remaining() > 0) words.emplace_back(ops::take_text(in));
  if (!in.ok() || words.empty()) return malformed_message();
  return words;
}

}  // namespace bigdir
