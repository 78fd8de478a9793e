#include "engine/btree/node_cache.h"

namespace bigdir {
namespace {

constexpr uint8_t kMaxUses = 3;
constexpr size_t kMaxVisitors = 16;
constexpr uint64_t kScanBytes = 4 * kMiB;
constexpr uint64_t kUsualNodeBytes = 8 * kKiB;

}  // namespace

NodeCache::NodeCache(uint64_t capacity_bytes)
    : budget_bytes_(capacity_bytes), capacity_bytes_(capacity_bytes) {}

uint64_t NodeCache::Resident::bytes() const {
  constexpr uint64_t kBookkeepingBytes = 160;
  return node->memory_bytes() + kBookkeepingBytes;
}

const NodeCache::Resident* NodeCache::use(const Pointer& pointer) {
  const auto found = residents_.find(id_of(pointer));
  (found == residents_.end() ? misses_ : hits_).tally();
  if (found == residents_.end()) return nullptr;
  found->second.node->prefetch();
  // Its further pages of memory then miss the TLB together with the first, and not after it.
  const char* const start = reinterpret_cast<const char*>(found->second.node.get());
  for (const size_t offset : {kUsualNodeBytes / 2, kUsualNodeBytes / 8 * 7})
    prefetch_line(start + offset);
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
  add(id_of(pointer), std::move(node), probation_);
}

void NodeCache::offer(const Pointer& pointer, NodeRef node, bool continues_scan) {
  const Lock lock(mutex_);
  const Id id = id_of(pointer);
  const uint64_t room = continues_scan ? std::min(kScanBytes, capacity_bytes_) : capacity_bytes_;
  const bool stays =
      node->level() > 0 || bytes() + 2 * node->memory_bytes() <= room || has_visited(id);
  if (!stays && visitors_.ids.size() == kMaxVisitors) evict_or_promote_oldest(visitors_);
  add(id, std::move(node), stays ? probation_ : visitors_);
}

bool NodeCache::has_visited(Id id) {
  past_visitors_.resize(capacity_bytes_ / kUsualNodeBytes + 1);
  // Not Abseil's hash, which differs from run to run.
  const uint64_t hash = (id.first * 0xd6e8feb86659fd93 + id.second) * 0x9e3779b97f4a7c15;
  const auto fingerprint = static_cast<uint16_t>(hash >> 16 | 1);
  return std::exchange(past_visitors_[(hash >> 32) % past_visitors_.size()], fingerprint) ==
         fingerprint;
}

void NodeCache::add(Id id, NodeRef node, Queue& queue) {
  const auto [found, added] = residents_.try_emplace(id);
  if (!added) return;
  found->second = {std::move(node), queue.ids.insert(queue.ids.end(), id), &queue};
  queue.bytes += found->second.bytes();
  while (bytes() > capacity_bytes_) {
    evict_or_promote_oldest(probation_.bytes > capacity_bytes_ / 4 ? probation_
                            : main_.bytes > 0                      ? main_
                            : probation_.bytes > 0                 ? probation_
                                                                   : visitors_);
  }
}

void NodeCache::erase(const Pointer& pointer) {
  const Lock lock(mutex_);
  if (const auto found = residents_.find(id_of(pointer)); found != residents_.end()) remove(found);
}

uint64_t NodeCache::leave_room(uint64_t bytes) {
  const Lock lock(mutex_);
  capacity_bytes_ = budget_bytes_ - std::min(bytes, budget_bytes_ / 4 * 3);
  return budget_bytes_ - capacity_bytes_;
}

void NodeCache::evict_or_promote_oldest(Queue& queue) {
  const auto at = residents_.find(queue.ids.front());
  Resident& oldest = at->second;
  if (oldest.uses == 0) return remove(at);
  --oldest.uses;
  queue.bytes -= oldest.bytes();
  main_.bytes += oldest.bytes();
  oldest.queue = &main_;
  main_.ids.splice(main_.ids.end(), queue.ids, oldest.place);
}

void NodeCache::remove(Residents::iterator at) {
  Queue& queue = *at->second.queue;
  queue.bytes -= at->second.bytes();
  queue.ids.erase(at->second.place);
  residents_.erase(at);
}

void NodeCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["cache.bytes"] = bytes();
  stats["cache.limit_bytes"] = capacity_bytes_;
  stats["cache.hits"] = hits_.sum();
  stats["cache.misses"] = misses_.sum();
}

}  // namespace bigdir
