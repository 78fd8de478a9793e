#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace bigdir {

struct FreeLargeArray {
  size_t bytes = 0;
  void operator()(void* memory) const;
};

template <class T>
using LargeArray = std::unique_ptr<T[], FreeLargeArray>;

void* allocate_large_array(size_t bytes);

// Uninitialised, and aligned to a cache line. A large one gets huge pages, since random access
// would otherwise miss the TLB every time, and goes back to the system when it is freed.
template <class T>
LargeArray<T> make_large_array(size_t count) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {static_cast<T*>(allocate_large_array(count * sizeof(T))), {count * sizeof(T)}};
}

}  // namespace bigdir
