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
  // True if it was an orphan and these were its last references. The caller must then free it.
  bool release(Ino ino, uint64_t count) {
    const Lock lock(mutex_);
    counts_.release(ino, count);
    return orphans_.contains(ino) && !counts_.contains(ino) && orphans_.erase(ino) > 0;
  }

  // For an inode that loses its last name. False if nobody refers to it.
  bool keep_as_orphan(Ino ino) {
    const Lock lock(mutex_);
    if (counts_.contains(ino)) orphans_.insert(ino);
    return counts_.contains(ino);
  }
  void note_named(Ino orphan) {
    const Lock lock(mutex_);
    orphans_.erase(orphan);
  }

  void report(Stats& stats) const {
    const Lock lock(mutex_);
    stats["holds.inodes"] = counts_.inodes();
    stats["holds.bytes"] = counts_.bytes();
    stats["holds.orphans"] = orphans_.size();
  }

 private:
  mutable Mutex mutex_;
  LookupCounts counts_ GUARDED_BY(mutex_);
  absl::btree_set<Ino> orphans_ GUARDED_BY(mutex_);  // Spares `release` a read of the inode.
};

}  // namespace bigdir::posix
