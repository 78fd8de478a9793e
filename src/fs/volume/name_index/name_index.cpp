// Loading indexes, and keeping them up to date.

#include "fs/volume/name_index/name_index.h"

#include <algorithm>

namespace bigdir {
namespace {

constexpr uint64_t kFiltersPerLookup = 256;
// How many other indexes a sweep looks at, to free memory for an optional index or a needed one.
constexpr uint64_t kShortSweep = 2;
constexpr uint64_t kLongSweep = 256;
// Building an index costs several scans, so with the budget full only one lookup in this many
// tries. It is a prime, so that it does not synchronise with a caller's cycle.
constexpr uint64_t kScansPerAttempt = 17;

// Whether the runs still exist after a follower has moved: the writer may have merged or dropped
// them. Tables stay true, since a position's name never changes.
Result<bool> is_still_stored(kv::WriteTransaction& tx, const DirIndex& index) {
  // It depends on no run, and loading the manifest would bring the damaged one back.
  if (index.rebuilt && index.manifest.runs.empty()) return true;
  const Result<std::optional<std::string_view>> stored = tx.get(Manifest::key(index.dir));
  if (!stored.ok() && !stored.is(Error::kDamage)) return stored.error();
  return stored.ok() &&
         (*stored ? **stored == encode_manifest(index.manifest) : index.manifest.runs.empty());
}

// False if the budget does not allow it.
bool extend(IndexCache& cache, DirIndex& index, IndexRecord record) {
  const IndexLimits& limits = cache.limits();
  const bool is_full =
      index.tail.size() >= limits.max_table_names || !index.tail.can_hold(record.position);
  const uint64_t bytes =
      NameTable::memory_bytes_for(is_full ? index.tail.size() : index.tail.size() + 1);
  if (!is_full && bytes <= index.tail.memory_bytes()) {
    index.tail.insert(record);
  } else {
    // Whatever the budget, a directory in use gets one table, which can then become a run.
    const bool fits =
        cache.evict_for(bytes - (is_full ? 0 : index.tail.memory_bytes()), &index, kLongSweep);
    if (!fits && !index.sealed.empty()) return false;
    if (is_full) {
      const uint64_t names = index.tail.size();
      index.seal();
      if (fits) index.tail.reserve(names);
      cache.queue(index);
    }
    index.tail.insert(record);
    cache.recount(index);
  }
  index.indexed_to = next_position(record.position);
  return true;
}

}  // namespace

NameIndex::NameIndex(Engine& engine, const IndexLimits& limits, uint64_t hash_key)
    : hash_key_(hash_key),
      limits_(limits),
      cache_(
          limits, [this] { indexer_.wake(); },
          [&engine](uint64_t spare) { engine.lend_memory(spare); }),
      indexer_(engine, cache_) {}

Result<const DirIndex*> NameIndex::prepare(kv::WriteTransaction& tx, const Inode& dir) {
  DirIndex* index = TRY(load(tx, dir));
  if (index == nullptr) return index;
  IndexCache::note_use(*index);
  index->entries = dir.entries;
  if (index->indexed_to >= end_position(dir)) return index;
  // Damage among the newer entries need not hide the older ones.
  if (const Status scanned = catch_up(tx, dir, *index); !scanned.is(Error::kDamage)) TRY(scanned);
  return index;
}

Result<DirIndex*> NameIndex::load(kv::WriteTransaction& tx, const Inode& dir) {
  IndexCache& cache = cache_.in(tx);
  if (DirIndex* index = cache.find(dir.ino())) {
    if (index->view == tx.state().view || TRY(is_still_stored(tx, *index))) {
      index->view = tx.state().view;
      return index;
    }
    cache.drop(*index);
  }
  if (dir.attr.size < limits_.min_directory_bytes) return nullptr;

  const IndexLimits& limits = cache.limits();
  const uint64_t table_bytes =
      NameTable::memory_bytes_for(std::min(dir.entries, limits.min_run_names));
  const bool is_small = dir.entries < limits.min_run_names;
  const uint64_t effort = !is_small                                          ? kLongSweep
                          : ++small_requests_.in(tx) % kScansPerAttempt == 0 ? kShortSweep
                                                                             : 0;
  if (!cache.evict_for(table_bytes + sizeof(DirIndex), nullptr, effort) && is_small) return nullptr;

  Result<Manifest> manifest = Manifest{};
  if (raw(dir.next_stamp) > limits.min_run_names) {
    const Result<std::optional<std::string_view>> stored = tx.get(Manifest::key(dir.ino()));
    if (!stored.ok() && !stored.is(Error::kDamage)) return stored.error();
    if (stored.ok() && *stored) manifest = decode_manifest(**stored);
  }
  const bool usable = manifest.ok() && manifest->mark() <= end_position(dir);
  DirIndex& index = cache.add(dir.ino(), usable ? manifest.take() : Manifest{});
  index.view = tx.state().view;
  if (!index.manifest.runs.empty()) cache.queue(index);
  return &index;
}

Status NameIndex::catch_up(kv::WriteTransaction& tx, const Inode& dir, DirIndex& index) {
  IndexCache& cache = cache_.in(tx);
  uint64_t passed = 0;
  bool complete = true;
  TRY(tx.scan(entries_from(dir, index.indexed_to),
              [&](Key key, std::string_view value) -> Result<bool> {
                if (++passed > kEntriesPerScan) return tx.restart();
                scanned_entries_.tally();
                const Entry entry = TRY(decode_entry(key, value));
                complete = extend(cache, index, {hash(entry.name), entry.position});
                return complete;
              }));
  if (complete) {
    index.indexed_to = end_position(dir);
  } else if (limits_.can_store && !cache.is_blocked) {
    cache.queue(index);
    return tx.restart([this] { return indexer_.store_tables(); });
  } else if (++blocked_lookups_.in(tx) % kScansPerAttempt == 0) {
    cache.queue(index);  // There may be space for its tables by now.
  }
  return {};
}

Status NameIndex::load_filters(kv::WriteTransaction& tx, Ino dir, size_t which) {
  IndexCache& cache = cache_.in(tx);
  DirIndex& index = *cache.find(dir);
  const Run& run = index.manifest.runs[which];
  Filters& filters = index.filters[which];
  if (filters.memory_bytes() == 0) {
    filters = cache.make_filters(run, index);
    cache.recount(index);
  }
  while (!filters.full()) {
    filters.append(TRY(get_filter(tx, index.dir, run, filters.size())));
    if (filters.size() % kFiltersPerLookup == 0) break;
  }
  return {};
}

void NameIndex::added(kv::WriteTransaction& tx, const Inode& dir, std::string_view name,
                      Position position) {
  IndexCache& cache = cache_.in(tx);
  DirIndex* index = cache.find(dir.ino());
  if (index == nullptr) return;
  index->entries = dir.entries;
  // Otherwise the next lookup catches up.
  if (index->indexed_to == position) extend(cache, *index, {hash(name), position});
}

void NameIndex::removed(kv::WriteTransaction& tx, const Inode& dir, const Entry& entry) {
  IndexCache& cache = cache_.in(tx);
  DirIndex* index = cache.find(dir.ino());
  if (dir.entries == 0) {
    if (index != nullptr) cache.drop(*index);
    if (raw(dir.next_stamp) <= cache.limits().min_run_names) return;
    tx.erase(KeyRange::from(Manifest::key(dir.ino())));
    // Nothing is left, so one range can replace the tombstones of all that were deleted.
    tx.erase(KeyRange::from(entry_key(dir.ino(), kListingStart)));
    return;
  }
  if (index == nullptr) return;
  index->entries = dir.entries;
  const uint64_t bytes_before = index->tail.memory_bytes();
  index->tail.erase({hash(entry.name), entry.position});
  if (index->tail.memory_bytes() != bytes_before) cache.recount(*index);
  if (!index->purge_asked && cache.needs_purge(*index)) {
    index->purge_asked = true;
    cache.queue(*index);
  }
}

void NameIndex::erase_all(kv::WriteTransaction& tx, Ino dir) {
  IndexCache& cache = cache_.in(tx);
  if (DirIndex* index = cache.find(dir)) cache.drop(*index);
  for (const RecordKind kind :
       {RecordKind::kEntry, RecordKind::kSubdirectory, RecordKind::kIndex}) {
    tx.erase(KeyRange::from(record_key(kind, dir)));
  }
}

void NameIndex::report(kv::ReadTransaction& tx, Stats& stats) const {
  cache_.in(tx).report(stats);
  stats["dirhash.lookups"] = indexed_lookups_.sum();
  stats["dirhash.shortcut_hits"] = shortcut_hits_.sum();
  stats["dirhash.run_searches"] = run_searches_.sum();
  stats["dirhash.buckets_read"] = buckets_read_.sum();
  stats["dirhash.scanned_entries"] = scanned_entries_.sum();
  indexer_.report(stats);
}

}  // namespace bigdir
