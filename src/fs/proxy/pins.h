#pragma once

#include <deque>
#include <string_view>

#include "base/thread_pool.h"
#include "fs/proxy/cached_inode.h"

// What was opened from the cache alone is found on the source by its path. To *pin* it is to open
// it there too, so that it stays itself whatever happens to its name. A pin that fails leaves the
// inode to its path, which leads to it or to ESTALE.

namespace bigdir::proxy {

class ProxyState;

// These run on a crew's thread, without the core's lock. The node must be held.
void pin_if_open(ProxyState& proxy, Ino ino, const Location& location);
// For a directory that is about to be closed to its owner, with processes below it perhaps.
void pin_subdirectories(ProxyState& proxy, Ino ino);

// Lives while a name is removed or replaced. A directory is pinned even if it is not open, since a
// process may be in it. Also for a crew's thread.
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

// Pins what stays open, which another machine may yet rename or remove. What a walk opens is closed
// again before that, and costs nothing. Needs the core's lock.
class Pinner {
 public:
  static constexpr Duration kDelay = std::chrono::milliseconds(100);

  explicit Pinner(ProxyState& proxy) : proxy_(proxy) {}

  void opened(const CachedInode& inode);
  // Once the core is stopping, and without its lock. False if some work is stuck.
  bool stop(Duration timeout);

 private:
  void work();

  ProxyState& proxy_;
  std::deque<std::pair<Duration, Ino>> due_;
  Condition stopped_;
  ThreadPool pool_{"bigdir-pin", 1};
};

}  // namespace bigdir::proxy
