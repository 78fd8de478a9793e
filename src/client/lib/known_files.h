#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>

#include "base/shared_mutex.h"
#include "fs/types.h"

namespace bigdir {

// Remembers where the small files that were read are stored, by path, for a volume that cannot
// change. Reading one again then takes one probe instead of four searches of the tree.
//
// When it is full it keeps what it has, which is best for a program that reads everything in turn,
// again and again. Any thread may call.
class KnownFiles {
 public:
  // Two keyed hashes, which stand for a path.
  using Id = std::pair<uint64_t, uint64_t>;

  explicit KnownFiles(uint64_t budget_bytes);

  Id id_of(std::string_view path) const;
  // Many at once, so that their waits for memory overlap.
  void find(std::span<const Id> ids, std::span<std::optional<Locator>> found);
  void add(Id id, const Locator& locator);

 private:
  const Id keys_;
  const uint64_t capacity_;
  SharedMutex mutex_;
  absl::flat_hash_map<Id, Locator> locators_ GUARDED_BY(mutex_);
  std::atomic<bool> is_full_ = false;  // Spares readers the exclusive lock from then on.
};

}  // namespace bigdir
