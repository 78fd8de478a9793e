#pragma once

#include "fs/proxy/proxy_state.h"

// Fills the cache in the background, for prefetches and listings. These requests take no path lock:
// an answer is dropped if a change overlapped it.

namespace bigdir::proxy {

// As Prefetcher::Submit.
bool submit_prefetch(ProxyState& proxy, PrefetchTask task) REQUIRES(proxy.mutex);
// Reads the scan up to its `fill_limit`, in the background.
void start_filling(ProxyState& proxy, Ino directory, const std::shared_ptr<DirScan>& scan)
    REQUIRES(proxy.mutex);

// These two call the source, so they run on a pool's thread.

// The stream is closed on a pool's thread, so it may be dropped anywhere.
Result<std::shared_ptr<SourceDirectory>> open_stream(ProxyState& proxy, const Location& location);
// Looks up each name of an inode on the source. kStale if one leads to another inode.
Status confirm_names(ProxyState& proxy, Ino ino) EXCLUDES(proxy.mutex);

}  // namespace bigdir::proxy
