#pragma once

#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {

// Wraps a file that was just opened on the source. Destroy the result without the lock.
std::unique_ptr<OpenFile> adopt_file(ProxyState& proxy, CachedInode& inode, int flags,
                                     std::shared_ptr<SourceFile> file) REQUIRES(proxy.mutex);

}  // namespace bigdir::proxy
