#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "base/mount_table.h"
#include "base/unique_fd.h"
#include "fs/caller.h"
#include "server/bypass/protocol/channel.h"

namespace bigdir::bypass {

// A client's process, as the kernel describes it. One thread at a time.
class Peer {
 public:
  // `thread` is waiting in a request of the mount, so it cannot change meanwhile. Refuses a process
  // whose rights a Caller cannot express: one in a sandbox or a namespace of its own, or with mixed
  // ids.
  static Result<std::unique_ptr<Peer>> identify(pid_t thread);

  const Caller& caller() const { return caller_; }
  bool has_ended() const;
  // The library ends its session before such a change, but a client need not.
  bool has_same_rights() const;

  // Maps the peer's descriptor `fd`, which must be unable to shrink.
  using Memory = std::unique_ptr<Channel, void (*)(Channel*)>;
  Result<Memory> map_channel(int fd) const;

  struct Directory {
    Ino ino;
    uint64_t mount;
  };
  // What the peer has open as `fd`. It must be a directory of the filesystem `device`.
  Result<Directory> directory_at(int fd, std::string_view device) const;

  // Its mount table, if that has changed since the last call.
  std::optional<std::vector<MountEntry>> new_mount_table();

 private:
  Peer() = default;
  std::string path(std::string_view below) const;

  UniqueFd proc_;  // Its directory there, which no later process can take over.
  UniqueFd pid_;
  UniqueFd mount_watch_;
  bool has_read_mounts_ = false;
  std::vector<uint32_t> groups_;
  Caller caller_;
  std::string rights_;
};

// The ids that this user namespace has. The kernel shows any other as `nobody`, and will not set
// it.
class IdMap {
 public:
  explicit IdMap(const std::string& path);

  bool contains(uint32_t id) const;
  bool is_complete() const { return contains(UINT32_MAX - 1); }
  uint32_t shown(uint32_t id) const { return contains(id) ? id : kNobody; }

 private:
  static constexpr uint32_t kNobody = 65534;

  std::vector<std::pair<uint64_t, uint64_t>> ranges_;  // The first, and how many.
};

}  // namespace bigdir::bypass
