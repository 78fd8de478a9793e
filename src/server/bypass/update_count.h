#pragma once

#include <atomic>
#include <cstdint>

namespace bigdir::bypass {

// Counts the changes to a filesystem, so that a thread can tell whether others have made any.
class UpdateCount {
 public:
  void add() {
    ++own_;
    ++all_;
  }
  uint64_t by_all() const { return all_; }
  // For a thread that changes only one filesystem.
  uint64_t by_other_threads() const { return all_ - own_; }

 private:
  static inline thread_local uint64_t own_ = 0;
  std::atomic<uint64_t> all_ = 0;
};

}  // namespace bigdir::bypass
