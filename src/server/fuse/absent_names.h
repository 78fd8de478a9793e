#pragma once

#include <absl/hash/hash.h>

#include <array>
#include <atomic>
#include <string_view>

#include "fs/types.h"

namespace bigdir::fuse {

// When the kernel was last told that a name is absent. Names share records, so an answer may be too
// late but is never too early. Any thread may call.
class AbsentNames {
 public:
  void note(Ino dir, std::string_view name, Duration now) {
    told_at_[index_of(dir, name)].store(now, std::memory_order_relaxed);
  }
  Duration last_told(Ino dir, std::string_view name) const { return told_at_[index_of(dir, name)]; }

 private:
  static constexpr size_t kRecords = 1024;

  static size_t index_of(Ino dir, std::string_view name) {
    return absl::HashOf(dir, name) % kRecords;
  }

  std::array<std::atomic<Duration>, kRecords> told_at_{};
};

}  // namespace bigdir::fuse
