#include "engine/btree/node_cache.h"

namespace bigdir {
namespace {

constexpr uint8_t kMaxUses = 3;

}  // namespace

uint64_t NodeCache::Resident::bytes() const {
  constexpr uint64_t kBookkeepingBytes = 160;
  return node->memory_bytes() + kBookkeepingBytes;
}

NodeRef NodeCache::find(const Pointer& pointer) {
  const Lock lock(mutex_);
  const auto found = residents_.find(id_of(pointer));
  if (found == residents_.end()) {
    ++misses_;
    return nullptr;
  }
  ++hits_;
  Resident& resident = found->second;
  resident.node->prefetch();
  if (resident.uses < kMaxUses) ++resident.uses;
  return resident.node;
}

void NodeCache::insert(const Pointer& pointer, NodeRef node) {
  const Lock lock(mutex_);
  const auto [found, added] = residents_.try_emplace(id_of(pointer));
  if (!added) return;
  found->second = {std::move(node), probation_.ids.insert(probation_.ids.end(), found->first)};
  probation_.bytes += found->second.bytes();
  while (probation_.bytes + regulars_.bytes > capacity_bytes_) evict_or_promote_one();
}

void NodeCache::erase(const Pointer& pointer) {
  const Lock lock(mutex_);
  if (const auto found = residents_.find(id_of(pointer)); found != residents_.end()) remove(found);
}

void NodeCache::evict_or_promote_one() {
  Queue& queue =
      probation_.bytes > capacity_bytes_ / 4 || regulars_.bytes == 0 ? probation_ : regulars_;
  const auto at = residents_.find(queue.ids.front());
  Resident& oldest = at->second;
  if (oldest.uses == 0) return remove(at);
  --oldest.uses;
  queue.bytes -= oldest.bytes();
  regulars_.bytes += oldest.bytes();
  oldest.is_regular = true;
  regulars_.ids.splice(regulars_.ids.end(), queue.ids, oldest.place);
}

void NodeCache::remove(Residents::iterator at) {
  Queue& queue = at->second.is_regular ? regulars_ : probation_;
  queue.bytes -= at->second.bytes();
  queue.ids.erase(at->second.place);
  residents_.erase(at);
}

void NodeCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["cache.bytes"] = probation_.bytes + regulars_.bytes;
  stats["cache.limit_bytes"] = capacity_bytes_;
  stats["cache.hits"] = hits_;
  stats["cache.misses"] = misses_;
}

}  // namespace bigdir
