#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "base/result.h"

namespace bigdir::ops {

// Identifies a file of the host.
struct HostId {
  uint64_t device = 0;
  uint64_t inode = 0;

  static HostId of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  // Zeros if there is no such file.
  static HostId at(const std::string& path);
  friend bool operator==(const HostId&, const HostId&) = default;
};

// Writes all of `bytes`, or fails. Once this thread is interrupted, it does not wait for a reader.
Status write_all(int fd, std::string_view bytes);

// A path to an entry of an open directory, for the calls that have no "at" form.
std::string path_at(int dir, std::string_view name);

}  // namespace bigdir::ops
