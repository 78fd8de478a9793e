#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/units.h"
#include "fs/types.h"

namespace bigdir::fuse {

struct Options {
  std::string source_name;                // Shown in the mount table.
  std::vector<std::string> kernel_flags;  // Such as "noexec"; later ones win.
  bool allow_other = false;
  bool writeback = false;  // The kernel buffers writes in its page cache.
  Ino root = kRootIno;     // The directory that is mounted. It must keep a lookup count.
  // Every file is shown as theirs, whatever is stored.
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  // Another program has mounted it, with kernel options of its own choice.
  bool is_passed = false;
  uint64_t max_kernel_inodes = UINT64_MAX;
  uint64_t memory_bytes = kGiB;  // Requests take a share of it.
  // The options as they were written, except those that a remount can change.
  std::vector<std::string> fixed;

  bool replaces_owners() const { return uid || gid; }
};

// Whether these kernel flags make a change to a directory durable before its reply.
inline bool wants_dirsync(std::span<const std::string> flags) {
  bool sync = false;
  for (const std::string& flag : flags) {
    if (flag == "dirsync") return true;
    if (flag == "sync" || flag == "async") sync = flag == "sync";
  }
  return sync;
}

}  // namespace bigdir::fuse
