#include "fs/volume/name_index/dirhash.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "base/prefetch.h"

namespace bigdir {
namespace {

// How many entries a scan passes before it lets other callers in.
constexpr uint64_t kEntriesPerTurn = 8192;
// A few lookups read just the filters that they need. After that each also loads a batch, in order.
constexpr uint64_t kMissesBeforeLoading = 64;
constexpr uint64_t kFiltersPerLookup = 256;
constexpr uint8_t kMaxScore = 15;
// How many other indexes are looked at, to make room for one that could be done without, or not.
constexpr uint64_t kSmallEffort = 2;
constexpr uint64_t kGreatEffort = 256;
// Building an index costs several scans, so with the budget full a sweep builds one only this
// often.
constexpr uint64_t kScansPerAttempt = 17;

KeyRange entries_from(const Inode& dir, Position first) {
  return {entry_key(dir.ino(), first), entry_key(dir.ino(), end_position(dir))};
}

// For a follower that has moved on, while the writer may have merged or dropped the runs. Tables
// stay true, since a position's name never changes.
Result<bool> is_still_stored(Access& access, DirIndex& index) {
  const Result<std::optional<std::string_view>> stored = access.get(Manifest::key(index.dir));
  if (!stored.ok() && !stored.is(Error::kDamage)) return stored.error();
  index.view = access.state().view;
  return stored.ok() &&
         (*stored ? **stored == encode_manifest(index.manifest) : index.manifest.runs.empty());
}

}  // namespace

Dirhash::Dirhash(Engine& engine, const IndexLimits& limits, const VolumeOptions& options,
                 uint64_t hash_key)
    : hash_key_(hash_key),
      min_bytes_(options.dirhash_min_bytes),
      verify_(options.tuning.verify_lookups),
      cache_(limits, [this] { indexer_.wake(); }),
      indexer_(engine, cache_) {}

NameHash Dirhash::hash(std::string_view name) const { return name_hash(name, hash_key_); }

Dirhash::Found Dirhash::find(Access& access, const Inode& dir, std::string_view name,
                             Scans& scans) {
  const std::optional<Entry> found = TRY(look_up(access, dir, name, scans));
  if (verify_) {
    const std::optional<Entry> scanned = TRY(scan(access, dir, name, kFirstNamePosition, scans));
    CHECK(found.has_value() == scanned.has_value() &&
          (!found || found->position == scanned->position));
  }
  return found;
}

void Dirhash::expect(Ino dir, std::string_view name) {
  if (const DirIndex* index = cache_.find(dir)) index->prefetch(hash(name));
}

Dirhash::Found Dirhash::look_up(Access& access, const Inode& dir, std::string_view name,
                                Scans& scans) {
  if (dir.entries == 0) return std::nullopt;
  DirIndex* index = TRY(index_for(access, dir));
  if (index == nullptr) return scan(access, dir, name, kFirstNamePosition, scans);

  ++indexed_lookups_;
  index->score = std::min<uint8_t>(index->score + 1, kMaxScore);
  index->entries = dir.entries;
  // Damage among the newer entries need not hide the older ones.
  const Status caught_up =
      index->indexed_to < end_position(dir) ? catch_up(access, dir, *index) : Status();
  if (!caught_up.ok() && !caught_up.is(Error::kDamage)) return caught_up.error();

  const NameHash wanted = hash(name);
  const std::optional<Entry> found = TRY(find_indexed(access, *index, name, wanted));
  index->recent.note(wanted, found);
  if (found || index->indexed_to >= end_position(dir)) return found;
  return scan(access, dir, name, index->indexed_to, scans);
}

Result<DirIndex*> Dirhash::index_for(Access& access, const Inode& dir) {
  // An index that exists is used at any size: a scan would pass all that was deleted of late.
  if (DirIndex* index = cache_.find(dir.ino())) {
    if (index->view == access.state().view || TRY(is_still_stored(access, *index))) return index;
    cache_.drop(*index);
  }
  if (dir.attr.size < min_bytes_) return nullptr;

  const IndexLimits& limits = cache_.limits();
  const uint64_t table_bytes =
      NameTable::memory_bytes_for(std::min(dir.entries, limits.min_run_names));
  const bool is_small = dir.entries < limits.min_run_names;
  const uint64_t effort = !is_small                                   ? kGreatEffort
                          : ++small_requests_ % kScansPerAttempt == 0 ? kSmallEffort
                                                                      : 0;
  if (!cache_.make_room(table_bytes + sizeof(DirIndex), nullptr, effort) && is_small)
    return nullptr;

  Result<Manifest> manifest = Manifest{};
  if (raw(dir.next_stamp) > limits.min_run_names) {
    const Result<std::optional<std::string_view>> stored = access.get(Manifest::key(dir.ino()));
    if (!stored.ok() && !stored.is(Error::kDamage)) return stored.error();
    if (stored.ok() && *stored) manifest = decode_manifest(**stored);
  }
  const bool usable = manifest.ok() && manifest->mark() <= end_position(dir);
  DirIndex& index = cache_.add(dir.ino(), usable ? manifest.take() : Manifest{});
  index.view = access.state().view;
  if (!index.manifest.runs.empty() && limits.can_store) cache_.queue(index);
  return &index;
}

Status Dirhash::catch_up(Access& access, const Inode& dir, DirIndex& index) {
  uint64_t passed = 0;
  bool complete = true;
  TRY(access.scan(entries_from(dir, index.indexed_to),
                  [&](Key key, std::string_view value) -> Result<bool> {
                    if (++passed > kEntriesPerTurn) return access.restart();
                    ++scanned_entries_;
                    const Entry entry = TRY(decode_entry(key, value));
                    complete = extend(index, {hash(entry.name), entry.position});
                    return complete;
                  }));
  if (complete) {
    index.indexed_to = end_position(dir);
  } else if (indexer_.can_free_memory()) {
    cache_.queue(index);
    return access.restart([this] { return indexer_.store_tables(); });
  } else if (++blocked_lookups_ % kScansPerAttempt == 0) {
    cache_.queue(index);  // There may be space for its tables by now.
  }
  return {};
}

bool Dirhash::extend(DirIndex& index, IndexRecord record) {
  const IndexLimits& limits = cache_.limits();
  const bool is_full =
      index.tail.size() >= limits.max_table_names || !index.tail.can_hold(record.position);
  const uint64_t bytes =
      NameTable::memory_bytes_for(is_full ? index.tail.size() : index.tail.size() + 1);
  if (!is_full && bytes <= index.tail.memory_bytes()) {
    index.tail.insert(record);
  } else {
    // Whatever the budget, a directory in use gets one table, which can then become a run.
    const bool fits =
        cache_.make_room(bytes - (is_full ? 0 : index.tail.memory_bytes()), &index, kGreatEffort);
    if (!fits && !index.sealed.empty()) return false;
    if (is_full) {
      const uint64_t names = index.tail.size();
      index.seal();
      if (fits) index.tail.reserve(names);
      if (limits.can_store) cache_.queue(index);
    }
    index.tail.insert(record);
    cache_.recount(index);
  }
  index.indexed_to = next_position(record.position);
  return true;
}

Dirhash::Found Dirhash::find_indexed(Access& access, DirIndex& index, std::string_view name,
                                     NameHash wanted) {
  if (const std::optional<Position> guess = index.recent.guess(wanted)) {
    Found next = entry_named(access, index.dir, *guess, name);
    if (next.ok() && *next) ++shortcut_hits_;
    if (next.ok() ? next->has_value() : !next.is(Error::kDamage)) return next;
  }

  absl::InlinedVector<Position, 4> matches;
  index.tail.find(wanted, matches);
  for (const DirIndex::Sealed& sealed : index.sealed) sealed.table->find(wanted, matches);
  for (const Position position : matches) {
    if (const std::optional<Entry> entry = TRY(entry_named(access, index.dir, position, name)))
      return entry;
  }
  if (index.summary && !index.summary->may_hold(wanted)) return std::nullopt;
  return find_stored(access, index, name, wanted);
}

Dirhash::Found Dirhash::find_stored(Access& access, DirIndex& index, std::string_view name,
                                    NameHash wanted) {
  ++run_searches_;
  // Most lookups in a growing directory fail, and touch every filter. Start all their loads at
  // once.
  const std::vector<Run>& runs = index.manifest.runs;
  std::array<const Filter::Block*, Manifest::kMaxRuns> filter_blocks;
  for (size_t i = 0; i < runs.size(); ++i) {
    prefetch_line(filter_blocks[i] = index.filters[i].find(runs[i].filter_block_of(wanted)));
  }
  const Filter::Bits bits(wanted);
  // The oldest run is the largest, and so the likeliest.
  for (size_t i = 0; i < runs.size(); ++i) {
    if (filter_blocks[i] != nullptr && !bits.are_in(*filter_blocks[i])) continue;
    if (const Status read = find_in_run(access, index, i, wanted); !read.ok()) {
      return read.is(Error::kDamage) ? rebuild(access, index, read.error()) : read.error();
    }
    for (const IndexRecord& match : run_matches_) {
      if (const std::optional<Entry> entry =
              TRY(entry_named(access, index.dir, match.position, name)))
        return entry;
    }
  }
  return std::nullopt;
}

Status Dirhash::find_in_run(Access& access, DirIndex& index, size_t which, NameHash wanted) {
  run_matches_.clear();
  if (!TRY(passes_filter(access, index, which, wanted))) return {};
  const Run& run = index.manifest.runs[which];
  const std::string_view bucket =
      TRY(get_index_record(access, run.bucket_key(index.dir, run.bucket_of(wanted))));
  ++buckets_read_;
  return run.decode_bucket(bucket, wanted, run_matches_);
}

Result<bool> Dirhash::passes_filter(Access& access, DirIndex& index, size_t which,
                                    NameHash wanted) {
  const Run& run = index.manifest.runs[which];
  Filters& filters = index.filters[which];
  const uint64_t block = run.filter_block_of(wanted);
  if (filters.find(block) == nullptr && ++index.filters_missed > kMissesBeforeLoading)
    TRY(load_filters(access, index, which));
  Filter::Block bits;
  const void* source = filters.find(block);
  if (source == nullptr)
    source = &TRY(get_filter(access, index.dir, run,
                             block / Filter::kBlocks))[block % Filter::kBlocks * sizeof bits];
  std::memcpy(&bits, source, sizeof bits);
  return Filter::Bits(wanted).are_in(bits);
}

Status Dirhash::load_filters(Access& access, DirIndex& index, size_t which) {
  const Run& run = index.manifest.runs[which];
  Filters& filters = index.filters[which];
  if (filters.memory_bytes() == 0) {
    filters = cache_.make_filters(run, index);
    cache_.recount(index);
  }
  while (!filters.full()) {
    filters.append(TRY(get_filter(access, index.dir, run, filters.size())));
    if (filters.size() % kFiltersPerLookup == 0) break;
  }
  return {};
}

Error Dirhash::rebuild(Access& access, DirIndex& index, const Error& cause) {
  indexer_.start_afresh(index, cause);
  return access.restart();
}

Dirhash::Found Dirhash::scan(Access& access, const Inode& dir, std::string_view name, Position from,
                             Scans& scans) {
  // A position's name never changes and new names come last, so what was passed stays passed.
  auto progress = std::find_if(scans.begin(), scans.end(), [&](const Scan& earlier) {
    return earlier.dir == dir.ino() && earlier.name == name;
  });
  Status damage;
  if (progress != scans.end()) {
    from = std::max(from, progress->next);
    damage = progress->damage;
  }

  std::optional<Entry> found;
  uint64_t passed = 0;
  const Status status = access.scan(
      entries_from(dir, from),
      [&](Key key, std::string_view value) -> Result<bool> {
        from = Position{key.offset};
        if (++passed > kEntriesPerTurn) return access.restart();
        if (!entry_has_name(value, name)) return true;
        found = TRY(decode_entry(key, value));
        found->name = name;
        return false;
      },
      &damage);
  scanned_entries_ += passed;
  if (progress != scans.end()) {
    progress->next = from;
    progress->damage = damage;
  } else if (!status.ok()) {
    scans.push_back({dir.ino(), std::string(name), from, damage});
  }
  TRY(status);
  if (!found && !damage.ok()) TRY(unless_entries_are_whole(access, dir, damage.error()));
  return found;
}

void Dirhash::added(const Inode& dir, std::string_view name, Position position) {
  DirIndex* index = cache_.find(dir.ino());
  if (index == nullptr) return;
  index->entries = dir.entries;
  // Otherwise the next lookup catches up.
  if (index->indexed_to == position) extend(*index, {hash(name), position});
}

void Dirhash::removed(Access& access, const Inode& dir, const Entry& entry) {
  DirIndex* index = cache_.find(dir.ino());
  if (dir.entries == 0) {
    if (index != nullptr) cache_.drop(*index);
    if (raw(dir.next_stamp) <= cache_.limits().min_run_names) return;
    access.erase(KeyRange::from(Manifest::key(dir.ino())));
    // Nothing is left, so one range can replace the marks of all that were deleted.
    access.erase(KeyRange::from(entry_key(dir.ino(), kListingStart)));
    return;
  }
  if (index == nullptr) return;
  index->entries = dir.entries;
  const uint64_t bytes_before = index->tail.memory_bytes();
  index->tail.erase({hash(entry.name), entry.position});
  if (index->tail.memory_bytes() != bytes_before) cache_.recount(*index);
  if (!index->purge_asked && indexer_.needs_purge(*index)) {
    index->purge_asked = true;
    cache_.queue(*index);
  }
}

void Dirhash::erase_all(Access& access, Ino dir) {
  if (DirIndex* index = cache_.find(dir)) cache_.drop(*index);
  for (const RecordKind kind :
       {RecordKind::kEntry, RecordKind::kSubdirectory, RecordKind::kIndex}) {
    access.erase(KeyRange::from(record_key(kind, dir)));
  }
}

void Dirhash::report(Stats& stats) const {
  stats["dirhash.bytes"] = cache_.bytes();
  stats["dirhash.limit_bytes"] = cache_.limits().budget_bytes;
  stats["dirhash.directories"] = cache_.size();
  stats["dirhash.evictions"] = cache_.evictions();
  stats["dirhash.lookups"] = indexed_lookups_;
  stats["dirhash.shortcut_hits"] = shortcut_hits_;
  stats["dirhash.run_searches"] = run_searches_;
  stats["dirhash.buckets_read"] = buckets_read_;
  stats["dirhash.scanned_entries"] = scanned_entries_;
  indexer_.report(stats);
}

}  // namespace bigdir
