#pragma once

#include "fs/proxy/proxy_state.h"

// An inode that was opened from the cache alone is found on the source by its path. To *pin* it is
// to open it there too, so that it survives a rename or unlink. If pinning fails, requests still go
// by path, and reach that inode or fail with kStale.

namespace bigdir::proxy {

// Pins the inode if it is still open in a moment, since another machine may rename or remove it.
void pin_later(ProxyState& proxy, const CachedInode& inode) REQUIRES(proxy.mutex);

// The rest call the source, so they run on a pool's thread. The inode must be retained.

void pin_if_open(ProxyState& proxy, Ino ino, const Location& location) EXCLUDES(proxy.mutex);
// Before a directory loses its search permission, since processes may be below it.
void pin_subdirectories(ProxyState& proxy, Ino ino) EXCLUDES(proxy.mutex);

// Pins the inode of a name that is being removed or replaced. A directory is pinned even if it is
// not open, since it may be a process's working directory.
class NamePin {
 public:
  NamePin(ProxyState& proxy, Ino dir, std::string_view name);
  ~NamePin();
  NamePin(const NamePin&) = delete;
  NamePin& operator=(const NamePin&) = delete;

 private:
  ProxyState& proxy_;
  Ino ino_ = kNoIno;
};

}  // namespace bigdir::proxy
