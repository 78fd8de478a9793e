// Finding a name, with the engine's lock shared.

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "base/lifetime.h"
#include "base/prefetch.h"
#include "fs/volume/name_index/name_index.h"

namespace bigdir {
namespace {

// A few lookups read just the filters that they need. After that each also loads a batch, in order.
constexpr uint64_t kMissesBeforeLoading = 64;

// Predicts a name's position from the thread's last lookup in that directory: callers ask for the
// same name again, as when they unlink it, or for the next, as when they walk a listing.
class RecentLookup {
 public:
  static RecentLookup& in(const DirIndex& index) {
    static constinit thread_local std::array<RecentLookup, 8> all{};
    RecentLookup& recent = all[raw(index.dir) % all.size()];
    if (recent.index_id_ != index.id) (recent = {}).index_id_ = index.id;
    return recent;
  }

  std::optional<Position> predict(NameHash hash) const {
    if (hash == hash_) return position_;
    return in_order_ ? std::optional(next_position(position_)) : std::nullopt;
  }

  void note(NameHash hash, const std::optional<Entry>& found) {
    if (found && found->position == position_) return;
    in_order_ = found && found->position == next_position(position_);
    if (!found) return;
    hash_ = hash;
    position_ = found->position;
  }

 private:
  uint64_t index_id_ = 0;
  NameHash hash_{};
  Position position_{};
  bool in_order_ = false;
};

struct RunMatches : std::vector<IndexRecord> {};

}  // namespace

NameIndex::Found NameIndex::find(kv::ReadTransaction& tx, const Inode& dir, std::string_view name,
                                 ScanCursors& cursors) {
  if (!limits_.verify) return look_up(tx, dir, name, cursors);
  const std::optional<Entry> found = TRY(look_up(tx, dir, name, cursors));
  const std::optional<Entry> scanned = TRY(scan(tx, dir, name, kFirstNamePosition, cursors));
  CHECK(found.has_value() == scanned.has_value() &&
        (!found || found->position == scanned->position));
  return found;
}

void NameIndex::prefetch(kv::ReadTransaction& tx, Ino dir, std::string_view name) {
  if (const DirIndex* index = cache_.in(tx).find(dir)) index->prefetch(hash(name));
}

NameIndex::Found NameIndex::look_up(kv::ReadTransaction& tx, const Inode& dir,
                                    std::string_view name, ScanCursors& cursors) {
  if (dir.entries == 0) return std::nullopt;
  // An index that exists is used at any size: a scan would pass the tombstones of recent deletes.
  const DirIndex* index = cache_.in(tx).find(dir.ino());
  const bool is_ready =
      index == nullptr ? dir.attr.size < limits_.min_directory_bytes
                       : index->view == tx.state().view && index->indexed_to >= end_position(dir);
  if (!is_ready) index = TRY(prepare(*TRY(tx.upgrade()), dir));
  if (index == nullptr) return scan(tx, dir, name, kFirstNamePosition, cursors);

  indexed_lookups_.tally();
  IndexCache::note_use(*index);
  const NameHash wanted = hash(name);
  Found found = find_indexed(tx, *index, name, wanted);
  if (!found.ok()) return found;
  RecentLookup::in(*index).note(wanted, *found);
  if (*found) return found;
  if (index->indexed_to >= end_position(dir)) return std::nullopt;
  return scan(tx, dir, name, index->indexed_to, cursors);
}

NameIndex::Found NameIndex::find_indexed(kv::ReadTransaction& tx, const DirIndex& index,
                                         std::string_view name, NameHash wanted) {
  if (const std::optional<Position> guess = RecentLookup::in(index).predict(wanted)) {
    Found next = entry_named(tx, index.dir, *guess, name);
    if (next.ok() && *next) shortcut_hits_.tally();
    if (next.ok() ? next->has_value() : !next.is(Error::kDamage)) return next;
  }

  absl::InlinedVector<Position, 4> matches;
  index.tail.find(wanted, matches);
  for (const DirIndex::Sealed& sealed : index.sealed) sealed.table->find(wanted, matches);
  for (const Position position : matches) {
    if (const std::optional<Entry> entry = TRY(entry_named(tx, index.dir, position, name)))
      return entry;
  }
  if (index.summary && !index.summary->may_hold(wanted)) return std::nullopt;
  return find_stored(tx, index, name, wanted);
}

NameIndex::Found NameIndex::find_stored(kv::ReadTransaction& tx, const DirIndex& index,
                                        std::string_view name, NameHash wanted) {
  run_searches_.tally();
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
    ThreadScratch<RunMatches> matches;
    matches->clear();
    const Status read = find_in_run(tx, index, i, wanted, *matches);
    if (read.is(Error::kDamage)) {
      IndexCache& cache = cache_.in(*TRY(tx.upgrade()));
      indexer_.rebuild(cache, *cache.find(index.dir), read.error());
      return tx.restart();
    }
    TRY(read);
    for (const IndexRecord& match : *matches) {
      if (const std::optional<Entry> entry = TRY(entry_named(tx, index.dir, match.position, name)))
        return entry;
    }
  }
  return std::nullopt;
}

Status NameIndex::find_in_run(kv::ReadTransaction& tx, const DirIndex& index, size_t which,
                              NameHash wanted, std::vector<IndexRecord>& matches) {
  if (!TRY(passes_filter(tx, index, which, wanted))) return {};
  const Run& run = index.manifest.runs[which];
  const std::string_view bucket =
      TRY(get_index_record(tx, run.bucket_key(index.dir, run.bucket_of(wanted))));
  buckets_read_.tally();
  return run.decode_bucket(bucket, wanted, matches);
}

Result<bool> NameIndex::passes_filter(kv::ReadTransaction& tx, const DirIndex& index, size_t which,
                                      NameHash wanted) {
  const Run& run = index.manifest.runs[which];
  const Filters& filters = index.filters[which];
  const uint64_t block = run.filter_block_of(wanted);
  const bool has_memory = filters.memory_bytes() > 0;
  if (filters.find(block) == nullptr && !(has_memory && filters.full())) {
    // If the filters got no memory, ask again only rarely, since that needs the lock exclusive.
    const uint64_t missed = ++index.filters_missed;
    const bool asks = has_memory || tx.is_exclusive() || missed % kMissesBeforeLoading == 1;
    if (missed > kMissesBeforeLoading && asks)
      TRY(load_filters(*TRY(tx.upgrade()), index.dir, which));
  }
  Filter::Block bits;
  const void* source = filters.find(block);
  if (source == nullptr)
    source = &TRY(get_filter(tx, index.dir, run,
                             block / Filter::kBlocks))[block % Filter::kBlocks * sizeof bits];
  std::memcpy(&bits, source, sizeof bits);
  return Filter::Bits(wanted).are_in(bits);
}

NameIndex::Found NameIndex::scan(kv::ReadTransaction& tx, const Inode& dir, std::string_view name,
                                 Position from, ScanCursors& cursors) {
  // A position's name never changes and new names come last, so a restarted scan can resume.
  auto progress = std::ranges::find_if(cursors, [&](const ScanCursor& earlier) {
    return earlier.dir == dir.ino() && earlier.name == name;
  });
  Status damage;
  if (progress != cursors.end()) {
    from = std::max(from, progress->next);
    damage = progress->damage;
  }

  std::optional<Entry> found;
  uint64_t passed = 0;
  const Status status = tx.scan(
      entries_from(dir, from),
      [&](Key key, std::string_view value) -> Result<bool> {
        from = Position{key.offset};
        if (++passed > kEntriesPerScan) return tx.restart();
        if (!entry_has_name(value, name)) return true;
        found = TRY(decode_entry(key, value));
        found->name = name;
        return false;
      },
      &damage);
  scanned_entries_.tally(passed);
  if (progress != cursors.end()) {
    progress->next = from;
    progress->damage = damage;
  } else if (!status.ok()) {
    cursors.push_back({dir.ino(), std::string(name), from, damage});
  }
  TRY(status);
  if (!found && !damage.ok()) TRY(unless_entries_are_whole(tx, dir, damage.error()));
  return found;
}

}  // namespace bigdir
