#pragma once

#include <absl/container/btree_map.h>

#include <span>
#include <vector>

#include "base/mutex.h"
#include "base/stats.h"
#include "fs/types.h"

namespace bigdir::fuse {

// The inodes that the kernel has cached, and which to evict, by CLOCK, when they pass a cap. A
// record is one word, and is erased when the kernel's lookup count reaches zero. Any thread may
// call.
class KernelInodes {
 public:
  explicit KernelInodes(uint64_t cap) : cap_(cap) {}

  // Called after the reply, to keep the caller from waiting, so a FORGET may overtake its lookup.
  void add_lookups(std::span<const Ino> inos);
  void forget(Ino ino, uint64_t lookups);

  // What the kernel may have cached of a file. Only such pages can be dirtied through a mapping.
  struct Pages {
    bool any = false;
    pid_t sole_writer = 0;  // The one thread that wrote them, unless it may have mapped the file.
  };
  bool contains(Ino ino) const;
  Pages pages_of(Ino ino) const;
  // Called before the reply. `sole_writer` is the thread if it wrote through a write-only
  // descriptor.
  // Returns whether they are its first.
  bool note_pages(Ino ino, pid_t sole_writer = 0);
  void note_stat(Ino ino);

  // Up to `limit` inodes beyond `after`, in order.
  std::vector<Ino> list(Ino after, size_t limit) const;

  // Waits until there are too many, and picks a batch that has not been looked up recently. Only
  // new inodes trigger a sweep, so inodes that the kernel cannot evict cause no work while the
  // mount is idle. Empty after `stop`.
  std::vector<Ino> await_victims();
  void stop();

  void report(Stats& stats) const;

 private:
  struct Inode {
    int64_t lookups : 40 = 0;
    uint64_t sole_writer : 22 = 0;  // Thread ids are below 2^22.
    bool has_pages : 1 = false;
    bool recent : 1 = false;
  };
  static_assert(sizeof(Inode) == sizeof(uint64_t));

  void add(Ino ino, int64_t lookups) REQUIRES(mutex_);
  size_t batch_size() const;
  bool victims_are_due() const REQUIRES(mutex_);

  const uint64_t cap_;
  mutable Mutex mutex_;
  Condition changed_;
  // A tree never stalls to grow, and inodes are mostly met in the order of their numbers.
  absl::btree_map<Ino, Inode> inodes_ GUARDED_BY(mutex_);
  Ino clock_hand_ GUARDED_BY(mutex_) = kNoIno;
  uint64_t victims_due_ GUARDED_BY(mutex_) = 0;
  uint64_t victims_ GUARDED_BY(mutex_) = 0;
  bool stopped_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir::fuse
