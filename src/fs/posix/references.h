#pragma once

#include <absl/container/btree_set.h>

#include "base/mutex.h"
#include "base/stats.h"
#include "fs/lookup_counts.h"

namespace bigdir::posix {

// Which inodes callers still refer to, and which of those have no name. Any thread may call. A
// reference is added inside the transaction that found the inode, so that no unlink comes between.
class References {
 public:
  void add(Ino ino) {
    const Lock lock(mutex_);
    counts_.add(ino);
  }
  bool contains(Ino ino) const {
    const Lock lock(mutex_);
    return counts_.contains(ino);
  }
  void pin(Ino ino) {
    const Lock lock(mutex_);
    pins_.add(ino);
  }
  // True if it was an orphan and these were its last references. The caller must then free it.
  bool release(Ino ino, uint64_t count) {
    const Lock lock(mutex_);
    counts_.release(ino, count);
    return take_unused_orphan(ino);
  }
  bool unpin(Ino ino) {
    const Lock lock(mutex_);
    pins_.release(ino, 1);
    return take_unused_orphan(ino);
  }

  // For an inode that loses its last name. False if nobody refers to it.
  bool keep_as_orphan(Ino ino) {
    const Lock lock(mutex_);
    return is_in_use(ino) && (orphans_.insert(ino), true);
  }
  void note_named(Ino orphan) {
    const Lock lock(mutex_);
    orphans_.erase(orphan);
  }

  void report(Stats& stats) const {
    const Lock lock(mutex_);
    stats["holds.inodes"] = counts_.inodes() + pins_.inodes();
    stats["holds.bytes"] = counts_.bytes();
    stats["holds.orphans"] = orphans_.size();
  }

 private:
  bool is_in_use(Ino ino) const REQUIRES(mutex_) {
    return counts_.contains(ino) || pins_.contains(ino);
  }
  bool take_unused_orphan(Ino ino) REQUIRES(mutex_) {
    return orphans_.contains(ino) && !is_in_use(ino) && orphans_.erase(ino) > 0;
  }

  mutable Mutex mutex_;
  LookupCounts counts_ GUARDED_BY(mutex_);
  LookupCounts pins_ GUARDED_BY(mutex_);             // See Client::kBypass.
  absl::btree_set<Ino> orphans_ GUARDED_BY(mutex_);  // Spares `release` a read of the inode.
};

}  // namespace bigdir::posix
