#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace bigdir {

// The credentials of the other end, as the kernel reports them.
struct Peer {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// One end of a control connection. A message is either data of any length, with an optional
// descriptor, or a Status. It travels as one or more packets of: version, type, payload.
class ControlSocket {
 public:
  // Well below the default socket buffer, which a packet must fit.
  static constexpr size_t kMaxPayloadBytes = 64 * 1024;

  // Listens for the filesystem that the mount table knows as `device`.
  static Result<UniqueFd> listen(std::string_view device);
  // Reaches the process of user `owner` that listens for `device`. ECONNREFUSED if there is none.
  static Result<ControlSocket> connect(std::string_view device, uid_t owner);

  explicit ControlSocket(UniqueFd fd) : fd_(std::move(fd)) {}

  Result<Peer> peer() const;

  Status send(std::string_view data, int descriptor = -1) const;
  Status send_status(const Status& status) const;
  // True for data. A Status arrives as false, or as its error. ECONNRESET once the peer has gone,
  // and EPROTONOSUPPORT if it has another version of the protocol.
  Result<bool> receive(std::string& data, size_t max_bytes = SIZE_MAX,
                       UniqueFd* descriptor = nullptr) const;
  // Receives a Status. Data is a protocol error.
  Status receive_status() const;

  // Whether there is something to receive, waiting up to `timeout` for that.
  bool ready(Duration timeout) const;
  // Ends the connection, and any call that waits on it. Any thread may call.
  void hang_up() const;

 private:
  UniqueFd fd_;
};

inline Error malformed_message() { return {EPROTO, "a control message is malformed"}; }

// Commands and their output are lists of words. A word holds any bytes.
using Words = std::vector<std::string>;
inline constexpr size_t kMaxCommandBytes = ControlSocket::kMaxPayloadBytes;
std::string encode_words(std::span<const std::string> words);
// There must be at least one.
Result<Words> decode_words(std::string_view data);

}  // namespace bigdir
