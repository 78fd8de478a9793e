#pragma once

#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {

Result<std::unique_ptr<OpenFile>> open_file(ProxyState& proxy, Ino ino, int flags);

// Makes an OpenFile of one that has just been opened on the source. Needs the core's lock, which
// its destruction must not have.
std::unique_ptr<OpenFile> adopt_file(ProxyState& proxy, CachedInode& inode, int flags,
                                     std::shared_ptr<SourceFile> file);

}  // namespace bigdir::proxy
