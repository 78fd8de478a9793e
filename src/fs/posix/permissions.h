#pragma once

#include "fs/bulk.h"
#include "fs/posix/store.h"

// The checks that the kernel makes for a mount, for callers that come by another way.
namespace bigdir::posix {

// `mask` is that of access(2). EACCES if the mode or the ACL forbids it.
Status check_permission(ReadTransaction& tx, const Credentials& who, const Inode& inode, int mask);

// Whether `who` may take only their own files out of `dir`.
inline bool is_sticky_for(const Credentials& who, const Attr& dir) {
  return (dir.mode & S_ISVTX) != 0 && !who.owns(dir);
}

// Whether `who` may remove or replace the name that `child` has in `dir`.
Status check_removable(ReadTransaction& tx, const Credentials& who, const Inode& dir,
                       const Inode& child);

}  // namespace bigdir::posix
