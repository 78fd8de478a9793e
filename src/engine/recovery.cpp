#include "engine/recovery.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/log.h"

namespace bigdir {
namespace {

// A replayed record also takes a place in the memtable's maps.
constexpr uint64_t kMaxReplayedBytes = 2 * kMaxLogBytes;

Error with_advice(const Error& error, std::string_view advice) {
  return error.is(Error::kDamage)
             ? Error(Error::kDamage, fmt::format("{}; {}", error.message(), advice))
             : error;
}

Status replay_log(EngineContext& context, Recovered& recovered) {
  LogContents log = TRY(read_log(context.backend, recovered.superblock.log));
  std::unique_ptr<Memtable> memtable = TRY(replay(context, log.bytes, &log.written_segments));
  recovered.log_segments = std::move(log.written_segments);
  const Lock lock(context.mutex);
  context.state.active = std::move(memtable);
  return {};
}

// Lists the segments in use, and makes sure that the last of them is all there.
Status list_segments(Backend& backend, Recovered& recovered) {
  const UsageTable::Segments in_use = TRY(segments_in_use(recovered));
  for (const auto& [slot, segment] : in_use) {
    if (segment.serial >= recovered.superblock.next_serial)
      return damaged("superblock: it is older than a segment");
    if (slot >= kMaxSlots) return damaged("usage table: a slot is out of range");
    recovered.segments.push_back({slot, segment.serial});
  }
  const uint64_t last_length = in_use.empty() ? 0 : in_use.rbegin()->second.length;
  if (last_length == 0 || !backend.traits().appends) return {};
  return backend.read(recovered.segments.back(), last_length, {});
}

Status rebuild_usage_table(Backend& backend, Recovered& recovered, const Error& cause) {
  if (!cause.is(Error::kDamage)) return cause;
  const Status rebuilt = recovered.usage_table.rebuild(backend, recovered.superblock.checkpoint);
  if (!rebuilt.ok()) {
    // With the tree damaged too, a writer could reuse the space of what is still to be salvaged.
    return with_advice(rebuilt.is(Error::kDamage) ? cause : rebuilt.error(),
                       "the volume can still be read with -o ro, or copied by 'bigdir salvage'");
  }
  log_line(fmt::format("{}: {}; the record of space and snapshots was rebuilt", backend.name(),
                       cause.message()));
  return {};
}

// The writer may move a snapshot's blocks at any time, and then frees their old segments.
class SnapshotTracker {
 public:
  SnapshotTracker(EngineContext& context, Generation snapshot)
      : context_(context), snapshot_(snapshot) {}

  Status find_moved_tree() {
    const BlockingScope blocking;
    const Lock lock(mutex_);
    const Superblock superblock = TRY(decode_superblock(TRY(context_.backend.read_superblock())));
    if (superblock.checkpoint.generation <= seen_) return {};
    const Recovered now = TRY(read_usage_table(context_.backend));
    seen_ = now.superblock.checkpoint.generation;
    const auto listed = now.usage_table.snapshots().find(snapshot_);
    if (listed == now.usage_table.snapshots().end()) return {};
    const Pointer& tree = listed->second.checkpoint.tree;
    const Lock state_lock(context_.mutex);
    Checkpoint& checkpoint = context_.state.checkpoint;
    if (std::exchange(checkpoint.tree, tree) != tree) checkpoint.generation = seen_;
    return {};
  }

 private:
  EngineContext& context_;
  const Generation snapshot_;
  Mutex mutex_;  // Taken before the context's.
  Generation seen_ GUARDED_BY(mutex_){};
};

// The writer may replace the usage table at any moment. It cannot delete a snapshot that is pinned,
// so one that is still listed after being pinned stays.
Result<Recovered> recover_snapshot(EngineContext& context) {
  std::optional<Generation> pinned;
  for (;;) {
    Recovered recovered = TRY(read_usage_table(context.backend));
    const Snapshot* snapshot = recovered.usage_table.find_snapshot(context.settings.snapshot);
    const Error missing(ENOENT,
                        fmt::format("there is no snapshot named '{}'", context.settings.snapshot));
    if (snapshot == nullptr) return missing;
    if (pinned == snapshot->checkpoint.generation) {
      // If that fails, so does the read that asked.
      context.find_moved_tree = [tracker = std::make_shared<SnapshotTracker>(context, *pinned)] {
        (void)tracker->find_moved_tree();
      };
      const Lock lock(context.mutex);
      context.state.checkpoint = snapshot->checkpoint;
      context.state.counters = snapshot->counters;
      return recovered;
    }
    pinned = snapshot->checkpoint.generation;
    const Status status = context.backend.pin(raw(*pinned), PinMode::kShared);
    if (!status.ok()) return status.code() == EBUSY ? missing : status.error();
  }
}

Result<Recovered> recover_present(EngineContext& context, std::string_view superblock) {
  const EngineSettings& settings = context.settings;
  if (!settings.read_only) TRY(check_writable_superblock(superblock));
  Recovered recovered{.superblock = TRY(decode_superblock(superblock))};
  recovered.usage_table = UsageTable(recovered.superblock.parent.first_serial);
  const auto unless_tolerated = [&](const Status& status, std::string_view loss,
                                    bool tolerated) -> Status {
    if (!status.is(Error::kDamage)) return status;
    if (!tolerated) return with_advice(status.error(), "'bigdir salvage' copies what is left");
    recovered.losses.push_back(fmt::format("{}: {}", loss, status.error().message()));
    log_line(fmt::format("{}: {}", context.backend.name(), recovered.losses.back()));
    return {};
  };

  const Status replayed = replay_log(context, recovered);
  recovered.log_is_whole = replayed.ok();
  TRY(unless_tolerated(replayed, "changes since the last checkpoint are lost",
                       settings.tolerate_damage));
  // Only a writer needs the usage table.
  const Status loaded =
      recovered.usage_table.load(context.backend, recovered.superblock.checkpoint.usage_table);
  recovered.usage_table_is_whole = loaded.ok();
  if (loaded.ok() || settings.read_only) {
    TRY(unless_tolerated(loaded, "the record of space and snapshots is damaged", true));
  } else {
    TRY(rebuild_usage_table(context.backend, recovered, loaded.error()));
  }
  const Status listed = list_segments(context.backend, recovered);
  TRY(unless_tolerated(listed, "some segments are lost", settings.tolerate_damage));

  const Lock lock(context.mutex);
  context.state.checkpoint = recovered.superblock.checkpoint;
  context.state.counters = recovered.superblock.counters;
  return recovered;
}

}  // namespace

Result<std::unique_ptr<Memtable>> replay(EngineContext& context, std::string_view log,
                                         std::vector<WrittenSegment>* written_segments) {
  auto memtable = std::make_unique<Memtable>(context.chunks);
  for (Decoder in(log); !in.done();) {
    const LogRecord record = decode_log_record(in);
    if (!in.ok() || memtable->memory_bytes() > kMaxReplayedBytes) return damaged("log record");
    memtable->apply(record, Logged::kNo);
    if (written_segments == nullptr || !record.has_value() || !is_page(record.key)) continue;
    const Pointer page = TRY(parse_pointer(record.value));
    TRY(check_pointer(context.backend, page));
    if (written_segments->empty() || written_segments->back().segment != page.segment)
      written_segments->push_back({page.segment});
    written_segments->back().length = std::max(written_segments->back().length, page.end());
  }
  return memtable;
}

Result<UsageTable::Segments> segments_in_use(const Recovered& recovered) {
  UsageTable::Segments in_use = recovered.usage_table.segments();
  for (const auto& [id, length] : recovered.log_segments) {
    Segment& segment = in_use.try_emplace(id.slot, Segment{id.serial}).first->second;
    if (segment.serial != id.serial) return damaged("log: two segments share a slot");
    segment.length = std::max<uint64_t>(segment.length, length);
    segment.unneeded_since = 0;
  }
  return in_use;
}

Result<Recovered> read_usage_table(Backend& backend) {
  for (;;) {
    Recovered recovered{.superblock = TRY(decode_superblock(TRY(backend.read_superblock())))};
    recovered.usage_table = UsageTable(recovered.superblock.parent.first_serial);
    const Pointer usage_table = recovered.superblock.checkpoint.usage_table;
    const Status loaded = recovered.usage_table.load(backend, usage_table);
    if (loaded.ok()) return recovered;
    if (TRY(decode_superblock(TRY(backend.read_superblock()))).checkpoint.usage_table ==
        usage_table)
      return loaded.error();
  }
}

Result<Recovered> recover(EngineContext& context) {
  if (!context.settings.snapshot.empty()) return recover_snapshot(context);
  for (std::string superblock = TRY(context.backend.read_superblock());;) {
    Result<Recovered> recovered = recover_present(context, superblock);
    if (!recovered.is(Error::kStale)) return recovered;
    // A writer elsewhere has moved on meanwhile.
    std::string newer = TRY(context.backend.read_superblock());
    if (newer == superblock) return recovered;
    superblock = std::move(newer);
  }
}

Result<Recovered> recover_segments(EngineContext& context) {
  Recovered recovered = TRY(read_usage_table(context.backend));
  TRY(replay_log(context, recovered));
  TRY(list_segments(context.backend, recovered));
  return recovered;
}

}  // namespace bigdir
