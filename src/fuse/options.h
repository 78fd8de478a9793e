#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bigdir::fuse {

struct Options {
  std::string source_name;                // Shown in the mount table.
  std::vector<std::string> kernel_flags;  // Such as "noexec"; later ones win.
  bool allow_other = false;
  bool writeback = false;  // The kernel gathers writes in its page cache.
  bool dirsync = false;    // A change to a directory is durable before its reply.
  uint64_t max_kernel_inodes = UINT64_MAX;
};

}  // namespace bigdir::fuse
