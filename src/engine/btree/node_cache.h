#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <vector>

#include "base/shared_mutex.h"
#include "base/stats.h"
#include "engine/btree/node.h"

namespace bigdir {

// Keeps nodes within a budget, much as S3-FIFO does. A node enters a probationary queue, and moves
// to the main one only if it is used again, so one long scan cannot flush the cache. Any thread may
// call, but none that has a Reader.
class NodeCache {
 public:
  // Blocks eviction, so that it can lend nodes without counting references: readers would contend
  // for the count of the root.
  class Reader {
   public:
    explicit Reader(NodeCache& cache) : cache_(cache), lock_(cache.mutex_) {}

    // Null if it is not here. `peek` does not count as a use.
    const Node* find(const Pointer& pointer) const;
    const Node* peek(const Pointer& pointer) const;

   private:
    NodeCache& cache_;
    const SharedLock lock_;
  };

  explicit NodeCache(uint64_t capacity_bytes);

  // Null if it is not here.
  NodeRef find(const Pointer& pointer);
  void insert(const Pointer& pointer, NodeRef node);
  // For a node that was read. Among far more leaves than fit, most are not needed again in time. So
  // a full cache only lets a leaf visit, and gives its memory to the next while the processor still
  // has it cached. So it is with the leaves of a long scan, for which fresh memory would cost more
  // than reading them. A leaf stays if it is used during its visit, or comes again soon.
  void offer(const Pointer& pointer, NodeRef node, bool continues_scan = false);
  void erase(const Pointer& pointer);
  // Leaves so much of its budget to something else, but keeps a quarter. It shrinks as nodes come.
  // Returns how much it left.
  uint64_t leave_room(uint64_t bytes);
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
    Queue* queue = nullptr;
    mutable uint8_t uses = 0;  // Readers raise it atomically.

    uint64_t bytes() const;
  };
  using Residents = absl::flat_hash_map<Id, Resident>;

  static Id id_of(const Pointer& pointer) { return {pointer.segment.serial, pointer.offset}; }
  const Resident* use(const Pointer& pointer) REQUIRES_SHARED(mutex_);
  uint64_t bytes() const REQUIRES(mutex_) {
    return visitors_.bytes + probation_.bytes + main_.bytes;
  }
  void add(Id id, NodeRef node, Queue& queue) REQUIRES(mutex_);
  // Also notes this visit.
  bool has_visited(Id id) REQUIRES(mutex_);
  void evict_or_promote_oldest(Queue& queue) REQUIRES(mutex_);
  void remove(Residents::iterator at) REQUIRES(mutex_);

  const uint64_t budget_bytes_;
  SharedMutex mutex_;
  uint64_t capacity_bytes_ GUARDED_BY(mutex_);
  Residents residents_ GUARDED_BY(mutex_);
  Queue visitors_ GUARDED_BY(mutex_);
  Queue probation_ GUARDED_BY(mutex_);
  Queue main_ GUARDED_BY(mutex_);
  std::vector<uint16_t> past_visitors_ GUARDED_BY(mutex_);  // Fingerprints, direct-mapped.
  ShardedCounter hits_;
  ShardedCounter misses_;
};

}  // namespace bigdir
