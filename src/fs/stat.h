#pragma once

#include <algorithm>
#include <bit>

#include "fs/types.h"

namespace bigdir {

// The C library sizes its listing buffer by this, so a large directory needs fewer round trips.
// Files report one page, because databases use this as their unit of rewriting.
inline blksize_t mounted_block_size(const Attr& attr) {
  if (!attr.is_directory()) return kPageBytes;
  return static_cast<blksize_t>(std::clamp(std::bit_floor(attr.size), kPageBytes, 256 * kKiB));
}

inline struct stat stat_of(const Attr& attr) {
  struct stat status{};
  status.st_ino = raw(attr.shown_ino());
  status.st_mode = attr.mode;
  status.st_nlink = attr.links;
  status.st_uid = attr.uid;
  status.st_gid = attr.gid;
  status.st_rdev = attr.device;
  status.st_size = static_cast<off_t>(attr.size);
  status.st_blksize = kPageBytes;
  status.st_blocks = static_cast<blkcnt_t>(attr.blocks);
  status.st_atim = {attr.atime.seconds, attr.atime.nanoseconds};
  status.st_mtim = {attr.mtime.seconds, attr.mtime.nanoseconds};
  status.st_ctim = {attr.ctime.seconds, attr.ctime.nanoseconds};
  return status;
}

}  // namespace bigdir
