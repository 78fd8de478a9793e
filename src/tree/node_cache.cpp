#include "tree/node_cache.h"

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
  const auto found = places_.find(id_of(pointer));
  if (found == places_.end()) {
    ++misses_;
    return nullptr;
  }
  ++hits_;
  Resident& resident = *found->second;
  if (resident.uses < kMaxUses) ++resident.uses;
  return resident.node;
}

void NodeCache::insert(const Pointer& pointer, NodeRef node) {
  const Lock lock(mutex_);
  const auto [found, added] = places_.try_emplace(id_of(pointer));
  if (!added) return;
  found->second = probation_.residents.insert(probation_.residents.end(),
                                              {id_of(pointer), std::move(node), &probation_});
  probation_.bytes += found->second->bytes();
  while (probation_.bytes + regulars_.bytes > capacity_bytes_) evict_or_promote_one();
}

void NodeCache::erase(const Pointer& pointer) {
  const Lock lock(mutex_);
  if (const auto found = places_.find(id_of(pointer)); found != places_.end())
    remove(found->second);
}

void NodeCache::evict_or_promote_one() {
  Queue& queue =
      probation_.bytes > capacity_bytes_ / 4 || regulars_.bytes == 0 ? probation_ : regulars_;
  const auto oldest = queue.residents.begin();
  if (oldest->uses == 0) return remove(oldest);
  --oldest->uses;
  queue.bytes -= oldest->bytes();
  regulars_.bytes += oldest->bytes();
  oldest->queue = &regulars_;
  regulars_.residents.splice(regulars_.residents.end(), queue.residents, oldest);
}

void NodeCache::remove(Place place) {
  places_.erase(place->id);
  place->queue->bytes -= place->bytes();
  place->queue->residents.erase(place);
}

void NodeCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["cache.bytes"] = probation_.bytes + regulars_.bytes;
  stats["cache.limit_bytes"] = capacity_bytes_;
  stats["cache.hits"] = hits_;
  stats["cache.misses"] = misses_;
}

}  // namespace bigdir
