#pragma once

#include <unistd.h>

#include "fs/filesystem.h"
#include "fs/posix/store.h"

// The checks that Linux makes before it calls a filesystem. A checked caller passes them all.
namespace bigdir::posix {

Result<bool> is_permitted(ReadTransaction& tx, const Caller& caller, const Inode& inode, int mask);

// `mask` is that of access(2). EACCES if the mode or the ACL forbids it.
inline Status check_permission(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                               int mask) {
  if (caller.is_checked || TRY(is_permitted(tx, caller, inode, mask))) return {};
  return Error(EACCES);
}

// Whether the caller may take only its own files out of `dir`.
inline bool is_sticky_for(const Caller& caller, const Attr& dir) {
  return (dir.mode & S_ISVTX) != 0 && !caller.owns(dir);
}

// Whether the caller may remove or replace the name that `child` has in `dir`.
Status check_removable(ReadTransaction& tx, const Caller& caller, const Inode& dir,
                       const Inode& child);

// The rule of fs.protected_hardlinks, whatever the host has that set to.
Status check_linkable(ReadTransaction& tx, const Caller& caller, const Inode& file);

// `mask` is R_OK or W_OK. Whether an ACL may be set is decided after it has been parsed.
Status check_xattr_permission(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                              std::string_view name, int mask);
bool may_list_xattr(const Caller& caller, std::string_view name);

// Returns `change`, with the mode that results if it clears set-id bits.
Result<AttrChange> permitted_change(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                                    AttrChange change);

}  // namespace bigdir::posix
