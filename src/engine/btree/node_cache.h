#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>

#include "base/mutex.h"
#include "base/stats.h"
#include "engine/btree/node.h"

namespace bigdir {

// Keeps nodes within a budget. A node starts on probation, and moves among the regulars only if it
// is used again, so one long scan cannot flush them. Any thread may call.
class NodeCache {
 public:
  explicit NodeCache(uint64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Null if it is not here.
  NodeRef find(const Pointer& pointer);
  void insert(const Pointer& pointer, NodeRef node);
  void erase(const Pointer& pointer);
  void report(Stats& stats);

 private:
  // Serial and offset: a name that no other block ever has.
  using Id = std::pair<uint64_t, uint32_t>;

  struct Queue {
    std::list<Id> ids;
    uint64_t bytes = 0;
  };
  // Holds all that a hit needs, since each further pointer would be a miss in the CPU's cache.
  struct Resident {
    NodeRef node;
    std::list<Id>::iterator place;
    uint8_t uses = 0;
    bool is_regular = false;

    uint64_t bytes() const;
  };
  using Residents = absl::flat_hash_map<Id, Resident>;

  static Id id_of(const Pointer& pointer) { return {pointer.segment.serial, pointer.offset}; }
  void evict_or_promote_one() REQUIRES(mutex_);
  void remove(Residents::iterator at) REQUIRES(mutex_);

  const uint64_t capacity_bytes_;
  Mutex mutex_;
  Residents residents_ GUARDED_BY(mutex_);
  Queue probation_ GUARDED_BY(mutex_);
  Queue regulars_ GUARDED_BY(mutex_);
  uint64_t hits_ GUARDED_BY(mutex_) = 0;
  uint64_t misses_ GUARDED_BY(mutex_) = 0;
};

}  // namespace bigdir
