#pragma once

#include <absl/container/inlined_vector.h>

#include <list>
#include <string>

#include "fs/types.h"

namespace bigdir::proxy {

// Shared and exclusive locks on paths, granted in order of arrival. The source is addressed by
// path, so a request must not overlap one that moves or removes part of its path. Guarded by
// ProxyState::mutex.
class PathLocks {
 public:
  struct Path {
    std::string text;        // Folded, since the source may ignore case.
    bool exclusive = false;  // The request changes what the path leads to.

    friend bool operator==(const Path&, const Path&) = default;
  };

  struct LockSet {
    absl::InlinedVector<Path, 2> paths;
    Ino file = kNoIno;  // The inode whose data or locks the request uses.
    // No caller waits for the request, so only this keeps later ones on `file` from overtaking it.
    bool detached = false;
    bool revoked = false;
  };

  using Ticket = std::list<LockSet>::iterator;

  Ticket add(LockSet locks) { return sets_.insert(sets_.end(), std::move(locks)); }
  void remove(Ticket ticket) { sets_.erase(ticket); }

  // True once no earlier request conflicts with it.
  bool is_granted(Ticket ticket) const;
  bool is_locked_exclusive(std::string_view path) const;
  // Frees the locks of requests that are stuck in a source that has been replaced.
  void revoke_detached();

 private:
  std::list<LockSet> sets_;
};

}  // namespace bigdir::proxy
