#pragma once

#include <sys/types.h>

#include <array>

#include "base/mutex.h"
#include "base/stats.h"
#include "fs/types.h"

namespace bigdir::fuse {

// Predicts whether a thread that lists a directory wants attributes too. They make the kernel build
// an inode per entry, which is ten times the cost of a bare name but a fraction of a LOOKUP.
//
// A thread earns credit when names that it got bare are then looked up, and spends one credit on
// each entry that comes with attributes. When the credit runs out it gets bare names again, which
// tests the prediction. Credit follows the thread from directory to directory, so `find -size` pays
// once. Any thread may call.
class ListingAdvisor {
 public:
  // Whether `thread` should next get attributes. A new one does, for one reply.
  bool has_credit(pid_t thread);
  void gave_attributes(pid_t thread, uint64_t entries);
  void gave_names(pid_t thread, Ino dir, uint64_t entries);
  void looked_up(Ino dir, FileType found);

  void report(Stats& stats) const;

 private:
  struct Lister {
    pid_t thread = -1;
    Ino dir = kNoIno;
    uint64_t bare_names = 0;  // Given from `dir`, less those looked up since.
    int64_t credit = 0;       // A reply may overdraw it.
    int64_t spent = 0;
    uint64_t last_use = 0;
  };

  Lister& lister(pid_t thread) REQUIRES(mutex_);

  mutable Mutex mutex_;
  std::array<Lister, 64> listers_ GUARDED_BY(mutex_);
  uint64_t uses_ GUARDED_BY(mutex_) = 0;
  uint64_t given_bare_ GUARDED_BY(mutex_) = 0;
  uint64_t given_with_attributes_ GUARDED_BY(mutex_) = 0;
};

}  // namespace bigdir::fuse
