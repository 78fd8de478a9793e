#pragma once

namespace bigdir {

// Starts to load a cache line. Any address will do.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  // g++ takes a function that only prefetches to have no effect, and deletes the calls to it.
  asm volatile("");
}

}  // namespace bigdir
