#include "engine/btree/node_cache.h"

namespace bigdir {
namespace {

constexpr uint8_t kMaxUses = 3;

}  // namespace

uint64_t NodeCache::Resident::bytes() const {
  constexpr uint64_t kBookkeepingBytes = 160;
  return node->memory_bytes() + kBookkeepingBytes;
}

const NodeCache::Resident* NodeCache::use(const Pointer& pointer) {
  const auto found = residents_.find(id_of(pointer));
  (found == residents_.end() ? misses_ : hits_).tally();
  if (found == residents_.end()) return nullptr;
  found->second.node->prefetch();
  // Once it is saturated nobody writes it, and its cache line stays shared.
  const std::atomic_ref uses(found->second.uses);
  const uint8_t before = uses.load(std::memory_order_relaxed);
  if (before < kMaxUses) uses.store(before + 1, std::memory_order_relaxed);
  return &found->second;
}

const Node* NodeCache::Reader::find(const Pointer& pointer) const {
  cache_.mutex_.assume_shared();
  const Resident* resident = cache_.use(pointer);
  return resident == nullptr ? nullptr : resident->node.get();
}

const Node* NodeCache::Reader::peek(const Pointer& pointer) const {
  cache_.mutex_.assume_shared();
  const auto found = cache_.residents_.find(id_of(pointer));
  return found == cache_.residents_.end() ? nullptr : found->second.node.get();
}

NodeRef NodeCache::find(const Pointer& pointer) {
  const SharedLock lock(mutex_);
  const Resident* resident = use(pointer);
  return resident == nullptr ? nullptr : resident->node;
}

void NodeCache::insert(const Pointer& pointer, NodeRef node) {
  const Lock lock(mutex_);
  const auto [found, added] = residents_.try_emplace(id_of(pointer));
  if (!added) return;
  found->second = {std::move(node), probation_.ids.insert(probation_.ids.end(), found->first)};
  probation_.bytes += found->second.bytes();
  while (probation_.bytes + main_.bytes > capacity_bytes_) evict_or_promote_one();
}

void NodeCache::erase(const Pointer& pointer) {
  const Lock lock(mutex_);
  if (const auto found = residents_.find(id_of(pointer)); found != residents_.end()) remove(found);
}

void NodeCache::evict_or_promote_one() {
  Queue& queue = probation_.bytes > capacity_bytes_ / 4 || main_.bytes == 0 ? probation_ : main_;
  const auto at = residents_.find(queue.ids.front());
  Resident& oldest = at->second;
  if (oldest.uses == 0) return remove(at);
  --oldest.uses;
  queue.bytes -= oldest.bytes();
  main_.bytes += oldest.bytes();
  oldest.is_main = true;
  main_.ids.splice(main_.ids.end(), queue.ids, oldest.place);
}

void NodeCache::remove(Residents::iterator at) {
  Queue& queue = at->second.is_main ? main_ : probation_;
  queue.bytes -= at->second.bytes();
  queue.ids.erase(at->second.place);
  residents_.erase(at);
}

void NodeCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["cache.bytes"] = probation_.bytes + main_.bytes;
  stats["cache.limit_bytes"] = capacity_bytes_;
  stats["cache.hits"] = hits_.sum();
  stats["cache.misses"] = misses_.sum();
}

}  // namespace bigdir
