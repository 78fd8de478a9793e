#include "fs/volume/name_index/index_cache.h"

namespace bigdir {

const DirIndex* IndexCache::search(Ino dir) const {
  const auto found = places_.find(dir);
  return found == places_.end() ? nullptr : found->second->get();
}

void IndexCache::note_use(const DirIndex& index) {
  constexpr uint8_t kMaxScore = 15;
  const uint8_t score = index.score.load(std::memory_order_relaxed);
  if (score < kMaxScore) index.score.store(score + 1, std::memory_order_relaxed);
}

DirIndex& IndexCache::add(Ino dir, Manifest manifest) {
  const auto place = ring_.insert(ring_.end(), std::make_shared<DirIndex>());
  places_[dir] = place;
  DirIndex& index = **place;
  index.dir = dir;
  index.manifest = std::move(manifest);
  index.filters.resize(index.manifest.runs.size());
  index.indexed_to = index.manifest.mark();
  recount(index);
  return index;
}

void IndexCache::drop(DirIndex& index) {
  index.dropped = true;
  last_changed_ = nullptr;
  count(-static_cast<int64_t>(index.counted_bytes));
  ring_.erase(places_.extract(index.dir).mapped());
}

void IndexCache::reset(DirIndex& index) {
  const Ino dir = index.dir;
  // New run numbers, so that the stored manifest stays true until it is replaced.
  Manifest empty{.next_id = index.manifest.next_id};
  const uint64_t view = index.view;
  drop(index);
  DirIndex& replacement = add(dir, std::move(empty));
  replacement.view = view;
  replacement.rebuilt = true;
}

void IndexCache::recount(DirIndex& index) {
  const uint64_t now = index.memory_bytes();
  count(static_cast<int64_t>(now - std::exchange(index.counted_bytes, now)));
}

void IndexCache::count(int64_t bytes) {
  bytes_ += bytes;
  on_spare_(spare_bytes());
}

bool IndexCache::evict_for(uint64_t bytes, const DirIndex* keep, uint64_t effort) {
  while (bytes_ + bytes > limits_.budget_bytes) {
    if (ring_.empty() || effort == 0) return false;
    --effort;
    ring_.splice(ring_.end(), ring_, ring_.begin());
    DirIndex& index = *ring_.back();
    if (&index == keep) continue;
    if (index.score > 0) {
      index.score = index.score / 2;
      continue;
    }
    seal_if_worth_storing(index);
    // Background work holds a reference for as long as it lasts.
    if (ring_.back().use_count() == 1) {
      ++evictions_;
      drop(index);
    } else {
      for (Filters& filters : index.filters) filters = {};
      index.summary.reset();
      recount(index);
    }
  }
  return true;
}

uint64_t IndexCache::bytes_for_tables() const {
  return 2 * NameTable::memory_bytes_for(limits_.max_table_names);
}

uint64_t IndexCache::spare_bytes() const {
  return limits_.budget_bytes - std::min(limits_.budget_bytes, bytes_ + bytes_for_tables());
}

Filters IndexCache::make_filters(const Run& run, DirIndex& index) {
  constexpr uint64_t kEffort = 4;
  if (!evict_for(bytes_for_tables() + run.shards * sizeof(Filter), &index, kEffort)) {
    // A filter saves reads, where a summary saves only cache misses.
    index.summary.reset();
    recount(index);
  }
  const uint64_t shards = std::min(run.shards, spare_bytes() / sizeof(Filter));
  // A small share would not help, and would keep the run from asking for more later.
  return shards > run.shards / 4 ? Filters(shards) : Filters();
}

uint64_t IndexCache::summary_bytes(const DirIndex& index) const {
  // With fewer, the runs are few and their filters fit in the processor's cache.
  constexpr uint64_t kMinTables = 4;
  const uint64_t names = std::min(index.stored_names(), index.entries);
  if (names < kMinTables * limits_.max_table_names) return 0;
  // The new run's filters come first, and may take the old summary's memory.
  const uint64_t spare = spare_bytes();
  const uint64_t for_both = spare + memory_bytes_of(index.summary);
  const uint64_t for_filters = divide_up(names, kNamesPerShard) * sizeof(Filter);
  const uint64_t available = std::min(spare, for_both - std::min(for_both, for_filters));
  // It should last while the names grow fourfold, and leave a little for the runs that come
  // meanwhile.
  const uint64_t bytes = std::min(2 * names, available / 8 * 7);
  return bytes >= names / 2 ? bytes : 0;
}

void IndexCache::seal_if_worth_storing(DirIndex& index) {
  if (!limits_.can_store) return;
  if (index.tail.size() >= limits_.min_run_names) index.seal();
  if (!index.sealed.empty()) queue(index);
}

void IndexCache::queue(DirIndex& index) {
  // A reader does no background work.
  if (!limits_.can_store || std::exchange(index.queued, true)) return;
  queue_.push_back(*places_.at(index.dir));
  on_queued_();
}

void IndexCache::queue_all() {
  for (const IndexRef& index : ring_) seal_if_worth_storing(*index);
}

IndexRef IndexCache::take_queued() {
  if (queue_.empty()) return nullptr;
  IndexRef index = std::move(queue_.front());
  queue_.pop_front();
  index->queued = false;
  return index;
}

void IndexCache::report(Stats& stats) const {
  stats["dirhash.bytes"] = bytes_;
  stats["dirhash.limit_bytes"] = limits_.budget_bytes;
  stats["dirhash.directories"] = places_.size();
  stats["dirhash.evictions"] = evictions_;
}

}  // namespace bigdir
