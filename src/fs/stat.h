#pragma once

#include "fs/types.h"

namespace bigdir {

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
