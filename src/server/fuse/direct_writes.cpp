#include "server/fuse/direct_writes.h"

#include <algorithm>

namespace bigdir::fuse {

Result<size_t> DirectWrites::run(const Write& write, absl::FunctionRef<Result<size_t>()> store) {
  {
    const Lock lock(mutex_);
    under_way_.push_back(&write);
  }
  drop_pages(write);  // This waits for dirty pages that came too early for an overlay.
  Result<size_t> count = store();
  drop_pages(write);
  const Lock lock(mutex_);
  std::erase(under_way_, &write);
  return count;
}

// A direct write locks no page, so this cannot deadlock.
void DirectWrites::drop_pages(const Write& write) {
  if (write.bytes.empty() || !inodes_.pages_of(write.ino).any) return;
  dirty_pages_.write_back(write.ino, write.offset, write.bytes.size());
}

std::optional<std::string> DirectWrites::overlay(const Write& pages) const {
  std::optional<std::string> merged;
  const Lock lock(mutex_);
  for (const Write* write : under_way_) {
    const uint64_t start = std::max(pages.offset, write->offset);
    const uint64_t end =
        std::min(pages.offset + pages.bytes.size(), write->offset + write->bytes.size());
    if (write->ino != pages.ino || start >= end) continue;
    if (!merged) merged.emplace(pages.bytes);
    write->bytes.copy(&(*merged)[start - pages.offset], end - start, start - write->offset);
  }
  return merged;
}

}  // namespace bigdir::fuse
