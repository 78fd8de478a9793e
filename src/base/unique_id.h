#pragma once

#include <atomic>
#include <cstdint>

namespace bigdir {

// Never zero, and never the same twice in a process.
inline uint64_t unique_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace bigdir
