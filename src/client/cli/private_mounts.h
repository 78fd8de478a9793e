#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/cli/console.h"
#include "client/cli/daemon.h"
#include "client/cli/mount_plan.h"

namespace bigdir::cli {

// Mounts that only this process and its descendants see. Each has a server that ignores signals.
// It ends after `close` or the death of this process, once no descendant needs it.
class PrivateMounts {
 public:
  // Enters a new mount namespace, unless there are no requests, and mounts them in order. Call
  // before starting threads.
  Status open(std::span<const MountRequest> requests);
  // Ends them in reverse order, and waits until each source is closed. SIGINT ends the wait for
  // descendants, but not that for storage. Reports each failure, and returns false after any.
  bool close(const Console& console);

 private:
  struct Mount {
    std::string name;
    std::string mountpoint;
    Daemon server;
    // The server waits for the end of this pipe. The next server holds it too, since its source or
    // its mountpoint may lie in this mount.
    UniqueFd lifeline;
  };

  Status add(const MountRequest& request);
  Status await_end(const Daemon& server) const;

  std::vector<Mount> mounts_;
  UniqueFd hurry_;  // An eventfd, which tells the servers not to wait for descendants.
};

}  // namespace bigdir::cli
