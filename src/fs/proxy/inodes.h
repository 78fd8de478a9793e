#pragma once

#include "fs/proxy/core.h"

// The operations of Filesystem on an inode's attributes.

namespace bigdir::proxy {

Result<Attr> get_attributes(Core& core, Ino ino);
// As Filesystem::lookup_number.
Result<Attr> hold_by_number(Core& core, Ino ino);
Result<Attr> hold_parent(Core& core, Ino dir);
Result<Attr> set_attributes(Core& core, Ino ino, const AttrChange& change);
Status check_access(Core& core, Ino ino, int mask);
Result<std::string> read_target(Core& core, Ino ino);
// As Filesystem::drop_cached.
void forget_path(Core& core, std::string_view path);

// For a turn whose first need is the inode.
Result<Attr> fetch_attributes(Core& core, Ino ino, Turn& turn);
// Has `change` made to that very inode, and tells the cache.
Status change_inode(Core& core, Ino ino, Turn& turn,
                    absl::FunctionRef<Status(const Place&)> change);

}  // namespace bigdir::proxy
