#pragma once

#include <string>

#include "fs/filesystem.h"
#include "fs/posix/store.h"

// What a new inode starts with.
namespace bigdir::posix {

// The attributes that follow from the request alone.
Result<Attr> requested_attr(const Caller& caller, const NewInode& what);

// Gives the child the directory's group if that asks for it, and narrows its mode by the default
// ACL or else by the umask. Returns the child's encoded xattrs.
Result<std::string> inherit(ReadTransaction& tx, const Inode& dir, uint32_t umask, Attr& child);

void set_first_properties(Mutator& changes, Inode& child, const NewInode& what,
                          std::string_view xattrs);

}  // namespace bigdir::posix
