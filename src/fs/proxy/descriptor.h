#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <string>

#include "base/linux_compat.h"

namespace bigdir::proxy {

// A path for calls that take no descriptor. It leads to the inode itself, even a symbolic link.
inline std::string path_of_descriptor(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

// What the kernel has cached of an open inode. No server is asked, so this cannot hang.
struct DescriptorInfo {
  explicit DescriptorInfo(int fd) {
    struct statx info{};
    known = statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_NLINK, &info) == 0;
    device = makedev(info.stx_dev_major, info.stx_dev_minor);
    ino = info.stx_ino;
    is_mount_root = (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
    removed = known && info.stx_nlink == 0;
  }

  friend bool operator==(const DescriptorInfo&, const DescriptorInfo&) = default;

  bool known;
  bool removed;
  bool is_mount_root;
  uint64_t device;
  uint64_t ino;
};

}  // namespace bigdir::proxy
