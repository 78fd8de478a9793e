#pragma once

#include <absl/container/btree_map.h>

#include <span>
#include <vector>

#include "base/mutex.h"
#include "base/stats.h"
#include "fs/types.h"

namespace bigdir::fuse {

// The inodes that the kernel holds, and the choice of which it should let go when they pass a cap.
// Any thread may call.
class KernelInodes {
 public:
  explicit KernelInodes(uint64_t cap) : cap_(cap) {}

  // Called after the reply, to keep the caller from waiting, so a release may overtake its hold.
  void hold(std::span<const Ino> inos);
  void release(Ino ino, uint64_t holds);

  bool contains(Ino ino) const;

  // What the kernel may have cached of a file. Only such pages can be dirtied through a mapping.
  struct Pages {
    bool any = false;
    pid_t copier = 0;  // If one thread wrote them all, and has done nothing that leads to mmap.
  };
  Pages pages_of(Ino ino) const;
  // Called before the reply. `copier` is the thread if it wrote through a write-only descriptor.
  void note_pages(Ino ino, pid_t copier = 0);
  void note_stat(Ino ino);

  // Up to `limit` held inodes beyond `after`, in order.
  std::vector<Ino> list(Ino after, size_t limit) const;

  // Waits until there are too many, and picks a batch that has not been looked up of late. Each
  // victim is paid for by a new hold, so inodes that the kernel cannot give up cause no work while
  // the mount is idle. Empty after `stop`.
  std::vector<Ino> await_victims();
  void stop();

  void report(Stats& stats) const;

 private:
  struct Holds {
    int64_t count : 40 = 0;
    uint64_t copier : 22 = 0;  // Thread ids are below 2^22.
    bool has_pages : 1 = false;
    bool recent : 1 = false;
  };

  void add(Ino ino, int64_t holds) REQUIRES(mutex_);
  size_t batch_size() const;
  bool victims_are_due() const REQUIRES(mutex_);

  const uint64_t cap_;
  mutable Mutex mutex_;
  Condition changed_;
  // A tree never stalls to grow, and inodes are mostly met in the order of their numbers.
  absl::btree_map<Ino, Holds> held_ GUARDED_BY(mutex_);
  Ino clock_hand_ GUARDED_BY(mutex_) = kNoIno;
  uint64_t victims_owed_ GUARDED_BY(mutex_) = 0;
  uint64_t victims_ GUARDED_BY(mutex_) = 0;
  bool stopped_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir::fuse
