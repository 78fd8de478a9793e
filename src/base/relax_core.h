#pragma once

namespace bigdir {

// For each round of a loop that polls memory.
inline void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace bigdir
