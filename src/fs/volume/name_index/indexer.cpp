#include "fs/volume/name_index/indexer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/log.h"

namespace bigdir {
namespace {

constexpr size_t kItemsPerLock = 128;

// A merge of more names than this does not hold up closing. It starts again at the next use.
constexpr uint64_t kShortMergeNames = 1 << 22;

// The first of the runs to merge, which go on to the newest; or their count if there are none.
// A run joins once the newer ones hold three times its names, so each name is rewritten about once
// for each fourfold growth.
size_t first_to_merge(const std::vector<Run>& runs) {
  size_t first = runs.size();
  uint64_t newer = 0;
  for (size_t i = runs.size(); i-- > 0; newer += runs[i].names) {
    if (i + 1 < runs.size() && 3 * runs[i].names <= newer) first = i;
  }
  return first;
}

void add_all(std::span<const IndexRecord> records, Summary& summary) {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < records.size(); ++i) {
    if (i + kAhead < records.size()) summary.prefetch(records[i + kAhead].hash);
    summary.add(records[i].hash);
  }
}

}  // namespace

void Indexer::start() {
  worker_.start("bigdir-index",
                [this] { return run_slice() ? NextRun(Duration::zero()) : std::nullopt; });
}

void Indexer::run_background_work() {
  while (run_slice()) {
  }
}

bool Indexer::run_slice() {
  if (engine_.defers_housekeeping()) return false;
  const Lock lock(mutex_);
  // Tables come first: they hold memory, and each slows every lookup.
  return store_queued() || advance_merge() || begin_merge();
}

Status Indexer::store_tables() {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  while (store_queued()) {
  }
  return {};
}

void Indexer::finish() {
  worker_.stop();
  with_cache([&](IndexCache& cache) { cache.queue_all(); });
  {
    const Lock lock(mutex_);
    longest_merge_ = kShortMergeNames;
    if (merge_ && merge_->work.names_left() > longest_merge_) {
      abandon(merge_->draft, Error(Error::kCancelled));
      merge_.reset();
    }
  }
  run_background_work();
}

void Indexer::with_cache(absl::FunctionRef<void(IndexCache&)> work) {
  const auto body = [&](kv::WriteTransaction& tx) { return work(cache_.in(tx)), Status(); };
  engine_.update(body).take();
}

bool Indexer::store_queued() {
  IndexRef index;
  with_cache([&](IndexCache& cache) { index = cache.take_queued(); });
  if (index == nullptr) return false;
  while (store_table(index)) {
  }
  if (std::ranges::count(to_merge_, index) == 0) to_merge_.push_back(index);
  return true;
}

bool Indexer::store_table(const IndexRef& index) {
  // Merges must not fall so far behind that lookups suffer, or the manifest overflows.
  for (bool crowded = true; crowded;) {
    with_cache([&](IndexCache& /*cache*/) {
      crowded = !index->dropped && index->manifest.runs.size() >= Manifest::kMaxRuns / 4;
    });
    if (!crowded || advance_merge()) continue;
    to_merge_.push_front(index);
    crowded = begin_merge() && merge_.has_value();
  }

  Draft draft{index};
  Run run;
  uint64_t older_names = 0;
  std::shared_ptr<const NameTable> table;
  std::shared_ptr<Summary> summary;
  with_cache([&](IndexCache& cache) {
    if (index->dropped || index->sealed.empty()) return;
    cache.is_blocked = index->manifest.runs.size() == Manifest::kMaxRuns;
    if (cache.is_blocked) return;
    table = index->sealed.front().table;
    summary = index->summary;
    draft.id = index->manifest.next_id++;
    draft.at = index->manifest.runs.size();
    run = {draft.id, index->manifest.mark(), index->sealed.front().end};
    older_names = index->stored_names();
  });
  if (table == nullptr) return false;

  const std::vector<IndexRecord> records = table->sorted();
  if (summary) add_all(records, *summary);
  // The summary that a merge is making will stand for this run too.
  if (merge_ && merge_->draft.index == index && merge_->draft.summary)
    add_all(records, *merge_->draft.summary);

  const Status stored = [&]() -> Status {
    mutex_.assume_held();
    RunBuilder builder(index->dir, run, table->size(), older_names);
    for (const IndexRecord& record : records) {
      TRY(builder.add(record));
      if (builder.items().size() >= kItemsPerLock) TRY(flush(draft, builder, /*last=*/false));
    }
    TRY(builder.finish());
    return flush(draft, builder, /*last=*/true);
  }();
  if (!stored.ok()) abandon(draft, stored.error());
  return stored.ok();
}

bool Indexer::begin_merge() {
  if (to_merge_.empty()) return false;
  const IndexRef index = std::move(to_merge_.front());
  to_merge_.pop_front();
  std::vector<Run> runs;
  Draft draft{index};
  bool purge = false;
  uint64_t summary_bytes = 0;
  with_cache([&](IndexCache& cache) {
    if (index->dropped || cache.is_blocked) return;
    runs = index->manifest.runs;
    purge = cache.needs_purge(*index);
    draft.at = purge ? 0 : first_to_merge(runs);
    draft.replaces = runs.size() - draft.at;
    if (draft.replaces > 0) draft.id = index->manifest.next_id++;
    if (draft.at == 0) summary_bytes = cache.summary_bytes(*index);
  });
  if (draft.replaces == 0) return true;
  RunMerge work(engine_, index->dir, runs, draft.at, draft.id, purge);
  if (work.names_left() > longest_merge_) return true;
  if (summary_bytes > 0) {
    draft.summary = std::make_shared<Summary>(summary_bytes);
    work.summarize_in(*draft.summary);
    with_cache([&](IndexCache& cache) { cache.count_extra(draft.memory_bytes()); });
  }
  merge_.emplace(Merge{std::move(draft), std::move(work)});
  return true;
}

bool Indexer::advance_merge() {
  if (!merge_) return false;
  const Result<bool> more = [&]() -> Result<bool> {
    mutex_.assume_held();
    const bool unfinished = TRY(merge_->work.advance());
    if (RunBuilder* output = merge_->work.output()) TRY(flush(merge_->draft, *output, !unfinished));
    return unfinished;
  }();
  if (more.ok() && *more) return true;
  if (more.ok()) {
    // With one run left there is no more to merge, even if a damaged count still calls for a purge.
    if (merge_->draft.at > 0) to_merge_.push_back(merge_->draft.index);
  } else {
    abandon(merge_->draft, more.error());
  }
  merge_.reset();
  return true;
}

Status Indexer::flush(Draft& draft, RunBuilder& builder, bool last) {
  DirIndex& index = *draft.index;
  const Run& run = builder.run();
  if (!draft.begun) {
    with_cache([&](IndexCache& cache) {
      if (index.score > 0 && !index.dropped) draft.filters = cache.make_filters(run, index);
      cache.count_extra(static_cast<int64_t>(draft.filters.memory_bytes()));
    });
  }
  uint64_t bytes = 0;
  for (const RunBuilder::Item& item : builder.items()) {
    bytes += item.value.size();
    if (!draft.filters.full() && item.key == run.filter_key(index.dir, draft.filters.size()))
      draft.filters.append(item.value);
  }
  const uint32_t other_draft = merge_ && merge_->draft.index == draft.index ? merge_->draft.id : 0;
  TRY(engine_.update([&](kv::WriteTransaction& tx) -> Status {
    if (index.dropped) return Error(Error::kCancelled);
    TRY(engine_.admit(tx, bytes, Intent::kGrow));
    if (!std::exchange(draft.begun, true)) {
      // A stored manifest that could not be read may list this number.
      const Key manifest = Manifest::key(index.dir);
      if (index.manifest.runs.empty()) tx.erase({manifest, manifest.at(1)}, Logged::kNo);
      // A crash may have left records under it.
      tx.erase(Run::keys(index.dir, run.id), Logged::kNo);
    }
    for (const RunBuilder::Item& item : builder.items()) tx.put(item.key, item.value, Logged::kNo);
    if (!last) return {};

    IndexCache& cache = cache_.in(tx);
    cache.count_extra(-draft.memory_bytes());
    if (draft.at == 0)
      draft.replaced_summary = std::exchange(index.summary, std::move(draft.summary));
    draft.replaced =
        index.replace_runs(draft.at, draft.replaces, run, std::exchange(draft.filters, {}));
    cache.recount(index);
    save_manifest(tx, index, other_draft);
    ++(draft.replaces == 0 ? runs_stored_ : merges_);
    return {};
  }));
  builder.items().clear();
  return {};
}

// Also erases whatever lies between the runs that are wanted.
void Indexer::save_manifest(kv::WriteTransaction& tx, const DirIndex& index, uint32_t draft_id) {
  std::vector<uint64_t> wanted{draft_id};
  for (const Run& run : index.manifest.runs) wanted.push_back(run.id);
  std::ranges::sort(wanted);
  Key gap = Run::start_key(index.dir, 1);
  for (const uint64_t id : wanted) {
    tx.erase({gap, Run::start_key(index.dir, id)}, Logged::kNo);
    gap = Run::start_key(index.dir, id + 1);
  }
  tx.erase(KeyRange::from(gap), Logged::kNo);
  tx.put(Manifest::key(index.dir), encode_manifest(index.manifest), Logged::kNo);
}

void Indexer::abandon(Draft& draft, const Error& cause) {
  DirIndex& index = *draft.index;
  // Closing must not wait out an outage once for each directory.
  if (longest_merge_ == kShortMergeNames && !cause.is(Error::kCancelled)) longest_merge_ = 0;
  with_cache([&](IndexCache& cache) {
    cache.count_extra(-draft.memory_bytes());
    if (index.dropped || cause.is(Error::kCancelled)) return;
    if (cause.is(Error::kDamage) && draft.replaces > 0 && !index.rebuilt)
      return rebuild(cache, index, cause);
    cache.is_blocked = true;
  });
  if (!draft.begun) return;
  // If this fails too, the next manifest clears the records away.
  (void)engine_.update([&](kv::WriteTransaction& tx) -> Status {
    if (index.dropped) return {};
    TRY(engine_.admit(tx, 0, Intent::kFree));
    tx.erase(Run::keys(index.dir, draft.id), Logged::kNo);
    return {};
  });
}

void Indexer::rebuild(IndexCache& cache, DirIndex& index, const Error& cause) const {
  log_line(fmt::format("{}: rebuilding the name index of directory {}: {}", engine_.name(),
                       raw(index.dir), cause.message()));
  cache.reset(index);
}

void Indexer::report(Stats& stats) const {
  stats["dirhash.runs_stored"] = runs_stored_;
  stats["dirhash.merges"] = merges_;
}

}  // namespace bigdir
