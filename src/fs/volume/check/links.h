#pragma once

#include <vector>

#include "fs/volume/check/findings.h"

namespace bigdir::check {

// Compares link counts with entries, in a fixed amount of memory. Each entry adds a secret hash of
// its inode's number to one of a table of sums, and each link that an inode claims takes it away.
// Only the inodes behind sums that do not end at zero need be counted one by one.
class LinkTally {
 public:
  explicit LinkTally(View& view);

  // Both are for inodes that can be read.
  void count_entry(Ino ino) { sum_for(ino) += hash(ino); }
  void count_inode(const Inode& inode) {
    sum_for(inode.ino()) -= names_of(inode) * hash(inode.ino());
  }
  void report(Findings& findings);

 private:
  static uint64_t names_of(const Inode& inode);
  uint64_t hash(Ino ino) const;
  uint64_t& sum_for(Ino ino) { return sums_[raw(ino) & (sums_.size() - 1)]; }

  View& view_;
  const uint64_t key_;
  std::vector<uint64_t> sums_;
};

}  // namespace bigdir::check
