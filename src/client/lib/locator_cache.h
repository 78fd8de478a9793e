#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>

#include "base/shared_mutex.h"
#include "fs/types.h"

namespace bigdir {

// Caches the Locator of each small file by path, until the volume changes. Reading one again
// then takes one probe instead of four searches of the tree.
//
// It never evicts, which is optimal for a program that reads all the files in repeated passes. Any
// thread may call.
class LocatorCache {
 public:
  // Two keyed hashes, which stand for a path.
  using Id = std::pair<uint64_t, uint64_t>;

  explicit LocatorCache(uint64_t budget_bytes);

  Id id_of(std::string_view path) const;
  // Many at once, so that their cache misses overlap.
  void find(std::span<const Id> ids, std::span<std::optional<Locator>> found);
  void add(Id id, const Locator& locator);
  void clear();

 private:
  const Id keys_;
  const uint64_t capacity_;
  SharedMutex mutex_;
  absl::flat_hash_map<Id, Locator> locators_ GUARDED_BY(mutex_);
  std::atomic<bool> is_full_ = false;  // Spares readers the exclusive lock from then on.
};

}  // namespace bigdir
