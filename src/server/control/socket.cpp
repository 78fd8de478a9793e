#include "server/control/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstring>
#include <span>

#include "base/text.h"

namespace bigdir {
namespace {

constexpr std::string_view kOutcomeWord = "outcome";
constexpr std::string_view kSocketTrouble = "control socket";

// Names are abstract, so that nothing is left behind by a crash and no directory must be agreed on.
// They end in a random number, so that nobody can take a server's name before it does.
std::string name_prefix(std::string_view device) { return fmt::format("bigdir/{}/", device); }

// A packet as sendmsg and recvmsg take it. There is room for one descriptor, and the kernel closes
// any more that a peer sends.
struct Envelope {
  Envelope(std::span<char> bytes, bool has_descriptor) : contents{bytes.data(), bytes.size()} {
    rights()->cmsg_len = CMSG_LEN(sizeof(int));
    rights()->cmsg_level = SOL_SOCKET;
    rights()->cmsg_type = SCM_RIGHTS;
    header.msg_controllen = has_descriptor ? rights()->cmsg_len : 0;
  }
  cmsghdr* rights() { return reinterpret_cast<cmsghdr*>(control); }

  iovec contents;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{.msg_iov = &contents, .msg_iovlen = 1, .msg_control = control};
};

using Attach = int (*)(int, const sockaddr*, socklen_t);

Result<UniqueFd> attached_socket(std::string_view name, Attach attach) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid()) return Error::from_errno(kSocketTrouble);
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  if (attach(fd.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    return Error::from_errno(kSocketTrouble);
  }
  return fd;
}

}  // namespace

Result<UniqueFd> ControlSocket::listen(std::string_view device) {
  const auto name = fmt::format("{}{:016x}", name_prefix(device), Environment::system().random());
  UniqueFd fd = TRY(attached_socket(name, ::bind));
  if (::listen(fd.get(), SOMAXCONN) != 0) return Error::from_errno(kSocketTrouble);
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
    return Error::from_errno(kSocketTrouble);
  }
  Peer peer{.uid = credentials.uid, .gid = credentials.gid};
  // The first call, with no room, learns how much is needed.
  bytes = 0;
  while (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &bytes) != 0) {
    if (errno != ERANGE) return Error::from_errno(kSocketTrouble);
    peer.groups.resize(bytes / sizeof(gid_t));
  }
  return peer;
}

Status ControlSocket::send(const Message& message) const {
  std::string bytes;
  for (const std::string& word : message) {
    if (word.find('\0') != std::string::npos) return Error(EINVAL).within(kSocketTrouble);
    bytes.append(word).push_back('\0');
  }
  return send_packet(bytes);
}

Result<ControlSocket::Message> ControlSocket::receive() const {
  return words_in(TRY(receive_packet()));
}

Status ControlSocket::send_packet(std::string_view bytes, int descriptor) const {
  if (bytes.size() > kMaxMessageBytes) return Error(EMSGSIZE).within(kSocketTrouble);
  Envelope envelope({const_cast<char*>(bytes.data()), bytes.size()}, descriptor >= 0);
  std::memcpy(CMSG_DATA(envelope.rights()), &descriptor, sizeof descriptor);
  if (TEMP_FAILURE_RETRY(::sendmsg(fd_.get(), &envelope.header, MSG_NOSIGNAL)) >= 0) return {};
  // EPIPE would pass for a closed output.
  if (errno == EPIPE) return Error(ECONNRESET, "the server has ended");
  return Error::from_errno(kSocketTrouble);
}

Result<std::string> ControlSocket::receive_packet(UniqueFd* descriptor) const {
  std::string bytes(kMaxMessageBytes, '\0');
  Envelope envelope(bytes, descriptor != nullptr);
  const ssize_t count =
      TEMP_FAILURE_RETRY(::recvmsg(fd_.get(), &envelope.header, MSG_CMSG_CLOEXEC));
  if (count >= 0 && envelope.header.msg_controllen > 0) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(envelope.rights()), sizeof received);
    *descriptor = UniqueFd(received);
  }
  if (count <= 0) return Error(ECONNRESET, "the server ended without an answer");
  bytes.resize(count);
  return bytes;
}

ControlSocket::Message ControlSocket::words_in(const std::string& packet) {
  Message message;
  for (size_t start = 0; start < packet.size(); start += message.back().size() + 1) {
    message.emplace_back(&packet[start]);
  }
  return message;
}

bool ControlSocket::ready(Duration limit) const {
  pollfd wanted{.fd = fd_.get(), .events = POLLIN};
  const auto limit_ms = std::chrono::ceil<std::chrono::milliseconds>(limit).count();
  return TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(limit_ms))) > 0;
}

void ControlSocket::hang_up() const { ::shutdown(fd_.get(), SHUT_RDWR); }

Status ControlSocket::send_outcome(const Status& outcome) const {
  return send({std::string(kOutcomeWord), std::to_string(outcome.code()),
               outcome.ok() ? "" : outcome.error().message()});
}

Status ControlSocket::outcome_in(const Message& message) {
  const bool is_outcome = message.size() >= 3 && message[0] == kOutcomeWord;
  const std::optional<int> code = is_outcome ? parse_number<int>(message[1]) : std::nullopt;
  if (!code) return Error(EPROTO, "the server's answer makes no sense");
  return *code == 0 ? Status() : Error(*code, message[2]);
}

}  // namespace bigdir
