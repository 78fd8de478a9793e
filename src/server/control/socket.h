#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace bigdir {

// Who is at the other end, as the kernel tells it.
struct Peer {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// One end of a control connection, which carries messages of words. A word holds any byte but NUL.
class ControlSocket {
 public:
  using Message = std::vector<std::string>;
  static constexpr size_t kMaxMessageBytes = 64 * 1024;

  // Listens for the filesystem that the mount table knows as `device`.
  static Result<UniqueFd> listen(std::string_view device);
  // Reaches the process of user `owner` that listens for `device`. ECONNREFUSED if there is none.
  static Result<ControlSocket> connect(std::string_view device, uid_t owner);

  explicit ControlSocket(UniqueFd fd) : fd_(std::move(fd)) {}

  Result<Peer> peer() const;
  Status send(const Message& message) const;
  // Never an empty message. ECONNRESET once the other end has gone.
  Result<Message> receive() const;
  // The same for any bytes, with a descriptor if there is one. A message is a packet of words.
  Status send_packet(std::string_view bytes, int descriptor = -1) const;
  Result<std::string> receive_packet(UniqueFd* descriptor = nullptr) const;
  static Message words_in(const std::string& packet);
  // Whether `receive` would return, waiting up to `limit` for that.
  bool ready(Duration limit) const;
  // Ends the connection, and any call that waits on it. Any thread may call.
  void hang_up() const;

  // The server sends an outcome on admitting a client or not, and at the end of each command.
  Status send_outcome(const Status& outcome) const;
  static Status outcome_in(const Message& message);

 private:
  UniqueFd fd_;
};

// The first word of a message that carries a command's output in the others.
inline constexpr std::string_view kOutputWord = "output";

}  // namespace bigdir
