#pragma once

#include <absl/container/inlined_vector.h>

#include <list>
#include <string>

#include "fs/types.h"

namespace bigdir::proxy {

// The requests under way, in order of arrival. The source is addressed by path, so a request must
// not overlap with one that moves or removes part of its path. Needs the caller's lock.
class PathLocks {
 public:
  struct Path {
    std::string text;        // Folded, since the source may take several spellings for one.
    bool exclusive = false;  // What the path leads to.

    friend bool operator==(const Path&, const Path&) = default;
  };

  struct LockSet {
    absl::InlinedVector<Path, 2> paths;
    Ino file = kNoIno;  // Whose bytes or locks are at stake.
    // Nobody waits for the request, so nobody keeps later ones on its file from overtaking it.
    bool detached = false;
    bool revoked = false;
  };

  using Ticket = std::list<LockSet>::iterator;

  Ticket add(LockSet locks) { return sets_.insert(sets_.end(), std::move(locks)); }
  void remove(Ticket ticket) { sets_.erase(ticket); }

  // True once no earlier claim stands in the way.
  bool is_granted(Ticket ticket) const;
  bool is_locked_exclusive(std::string_view path) const;
  // For requests that are stuck in a source that has been replaced.
  void revoke_detached();

 private:
  std::list<LockSet> sets_;
};

}  // namespace bigdir::proxy
