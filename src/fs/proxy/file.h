#pragma once

#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {

// Makes an OpenFile of one that has just been opened on the source. Needs the core's lock, which
// its destruction must not have.
std::unique_ptr<OpenFile> adopt_file(ProxyState& proxy, CachedInode& inode, int flags,
                                     std::shared_ptr<SourceFile> file) REQUIRES(proxy.mutex);

}  // namespace bigdir::proxy
