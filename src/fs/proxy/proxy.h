#pragma once

#include <memory>
#include <string>

#include "base/environment.h"
#include "base/units.h"
#include "fs/filesystem.h"

namespace bigdir {

// docs/manual/read-ahead.md says what each of these means to a user.
struct ProxyOptions {
  static constexpr unsigned kMaxThreads = 256;

  Duration stale = std::chrono::seconds(30);
  Duration timeout = std::chrono::seconds(30);
  uint64_t memory_bytes = 256 * kMiB;
  unsigned threads = 16;
  bool read_ahead = true;
  bool close_to_open = true;
  bool read_only = false;
  bool xattrs = true;
};

// Serves an existing directory, the *source*, through a cache that reads ahead. Threads start at
// the first call on the result, so a process may still fork before that.
Result<std::unique_ptr<Filesystem>> open_proxy(const std::string& directory,
                                               const ProxyOptions& options);

// Refuses a mountpoint inside or above `directory`, which would then be served from itself.
Status check_proxy_mountpoint(const std::string& directory, const std::string& mountpoint);

}  // namespace bigdir
