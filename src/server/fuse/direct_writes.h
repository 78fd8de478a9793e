#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/fuse/kernel_dirty_pages.h"

namespace bigdir::fuse {

// Keeps the kernel's cache coherent with writes that go around it. The kernel drops the range
// before it sends one, but a reader or a mapping can fetch the old bytes again before it is stored.
// Any thread may call.
class DirectWrites {
 public:
  struct Write {
    Ino ino;
    uint64_t offset;
    std::string_view bytes;
  };

  DirectWrites(const KernelInodes& inodes, KernelDirtyPages& dirty_pages)
      : inodes_(inodes), dirty_pages_(dirty_pages) {}

  // Calls `store` for `write`, and returns once the kernel has no older copy of its range.
  Result<size_t> run(const Write& write, absl::FunctionRef<Result<size_t>()> store);
  // The bytes of dirty pages, with the direct writes that are under way laid over them. Nothing if
  // there are none in that range.
  std::optional<std::string> overlay(const Write& pages) const;

 private:
  void drop_pages(const Write& write);

  const KernelInodes& inodes_;
  KernelDirtyPages& dirty_pages_;
  mutable Mutex mutex_;
  std::vector<const Write*> under_way_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::fuse
