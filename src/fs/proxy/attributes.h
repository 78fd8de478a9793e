#pragma once

#include "fs/proxy/proxy_state.h"

// The operations of Filesystem on an inode's attributes.

namespace bigdir::proxy {

Result<Attr> get_attributes(ProxyState& proxy, Ino ino);
// As Filesystem::lookup_number.
Result<Attr> lookup_by_number(ProxyState& proxy, Ino ino);
Result<Attr> lookup_parent(ProxyState& proxy, Ino dir);
Result<Attr> set_attributes(ProxyState& proxy, Ino ino, const AttrChange& change);
Status check_access(ProxyState& proxy, Ino ino, int mask);
Result<std::string> read_target(ProxyState& proxy, Ino ino);
// As Filesystem::drop_cached.
void forget_path(ProxyState& proxy, std::string_view path);

// For a turn whose first need is the inode.
Result<Attr> fetch_attributes(ProxyState& proxy, Ino ino, Request& request);
// Has `change` made to that very inode, and tells the cache.
Status change_inode(ProxyState& proxy, Ino ino, Request& request,
                    absl::FunctionRef<Status(const Location&)> change);

}  // namespace bigdir::proxy
