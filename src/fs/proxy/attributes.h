#pragma once

#include "fs/proxy/proxy_state.h"

// Steps of a request whose first operand is the inode.

namespace bigdir::proxy {

Result<Attr> fetch_attributes(ProxyState& proxy, Ino ino, Request& request);
// Applies `change` to that inode, never to another that took its name, and updates the cache.
Status change_inode(ProxyState& proxy, Ino ino, Request& request,
                    absl::FunctionRef<Status(const Location&)> change);

}  // namespace bigdir::proxy
