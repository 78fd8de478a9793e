#pragma once

#include <vector>

#include "fs/open_file.h"

namespace bigdir::proxy {

// The bytes of a file that one owner has locked.
class LockedRanges {
 public:
  void apply(const RangeLock& lock) {
    const Range changed{lock.start, lock.length == 0 ? UINT64_MAX : lock.start + lock.length};
    std::vector<Range> kept;
    for (const Range& range : ranges_) {
      if (range.start < changed.start)
        kept.push_back({range.start, std::min(range.end, changed.start)});
      if (range.end > changed.end) kept.push_back({std::max(range.start, changed.end), range.end});
    }
    if (lock.type != LockType::kNone) kept.push_back(changed);
    ranges_ = std::move(kept);
  }

  bool empty() const { return ranges_.empty(); }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  std::vector<Range> ranges_;
};

}  // namespace bigdir::proxy
