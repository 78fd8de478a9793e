#pragma once

#include <memory>

#include "base/environment.h"
#include "fs/posix/store.h"

namespace bigdir {

struct MemoryOptions {
  // The RAM that names, inodes and data may take together. Beyond it comes ENOSPC.
  uint64_t size_bytes = kGiB;
  // From 0 to 31. Tests lower it to make names collide.
  int hash_bits = 31;
};

// A new, empty store in anonymous memory.
std::unique_ptr<Store> open_memory(const MemoryOptions& options, Environment& environment);

}  // namespace bigdir
