#pragma once

namespace bigdir {

// Prefetches a cache line. The address need not be valid.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  // g++ treats a function that only prefetches as free of side effects, and deletes its calls.
  asm volatile("");
}

}  // namespace bigdir
