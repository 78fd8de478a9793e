#include "engine/recovery.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"

namespace bigdir {
namespace {

// Several times what a writer lets its two memtables reach.
constexpr uint64_t kMaxReplayedBytes = kGiB;

Error with_advice(const Error& error, std::string_view advice) {
  return error.is(Error::kDamage)
             ? Error(Error::kDamage, fmt::format("{}; {}", error.message(), advice))
             : error;
}

Status replay_log(Core& core, Recovered& recovered) {
  LogContents log = TRY(read_log(core.backend, recovered.root.log));
  std::unique_ptr<Memtable> memtable = TRY(replay(core, log.bytes, &log.extents));
  recovered.log_extents = std::move(log.extents);
  const Lock lock(core.mutex);
  core.state.active = std::move(memtable);
  return {};
}

// Lists the segments in use, and makes sure that the last of them is all there.
Status take_stock(Backend& backend, Recovered& recovered) {
  absl::btree_map<uint32_t, Extent> extents;
  for (const auto& [slot, segment] : recovered.ledger.segments()) {
    extents.insert(extents.end(), {slot, {{slot, segment.serial}, segment.length}});
  }
  for (const Extent& extent : recovered.log_extents) {
    Extent& known = extents.try_emplace(extent.segment.slot, extent).first->second;
    if (known.segment != extent.segment) return damaged("log: two segments share a slot");
    known.length = std::max(known.length, extent.length);
  }
  for (const auto& [slot, extent] : extents) {
    if (extent.segment.serial >= recovered.root.next_serial)
      return damaged("root: it is older than a segment");
    if (slot >= kMaxSlots) return damaged("ledger: a slot is out of range");
    recovered.segments.push_back(extent.segment);
  }
  if (extents.empty() || extents.rbegin()->second.length == 0 || !backend.traits().appends)
    return {};
  const Extent& last = extents.rbegin()->second;
  char byte = 0;
  return backend.read(last.segment, last.length - 1, {&byte, 1});
}

Status rebuild_ledger(Backend& backend, Recovered& recovered, const Error& cause) {
  if (!cause.is(Error::kDamage)) return cause;
  const Status rebuilt = recovered.ledger.rebuild(backend, recovered.root.checkpoint);
  if (!rebuilt.ok()) {
    // With the tree damaged too, a writer could reuse the space of what is still to be salvaged.
    return with_advice(rebuilt.is(Error::kDamage) ? cause : rebuilt.error(),
                       "the volume can still be read with -o ro, or copied by 'bigdir salvage'");
  }
  log_line(fmt::format("{}: {}; the record of space and snapshots was rebuilt", backend.name(),
                       cause.message()));
  return {};
}

// The writer may replace the ledger at any moment. It cannot delete a snapshot that is pinned, so
// one that is still listed after being pinned stays.
Result<Recovered> recover_snapshot(Core& core) {
  std::optional<Generation> pinned;
  for (;;) {
    Recovered recovered = TRY(read_ledger(core.backend));
    const Snapshot* snapshot = recovered.ledger.find_snapshot(core.settings.snapshot);
    const Error missing(ENOENT,
                        fmt::format("there is no snapshot named '{}'", core.settings.snapshot));
    if (snapshot == nullptr) return missing;
    if (pinned == snapshot->checkpoint.generation) {
      const Lock lock(core.mutex);
      core.state.checkpoint = snapshot->checkpoint;
      core.state.counters = snapshot->counters;
      return recovered;
    }
    pinned = snapshot->checkpoint.generation;
    const Status status = core.backend.pin(raw(*pinned), PinMode::kShared);
    if (!status.ok()) return status.code() == EBUSY ? missing : status.error();
  }
}

}  // namespace

Result<std::unique_ptr<Memtable>> replay(Core& core, std::string_view log,
                                         std::vector<Extent>* extents) {
  auto memtable = std::make_unique<Memtable>(core.chunks);
  for (Decoder in(log); !in.done();) {
    const LogRecord record = decode_log_record(in);
    if (!in.ok() || memtable->memory_bytes() > kMaxReplayedBytes) return damaged("log record");
    memtable->apply(record, Logged::kNo);
    if (extents == nullptr || !record.has_value() || !record.key.is_page()) continue;
    const Pointer page = TRY(parse_pointer(record.value));
    TRY(check_pointer(core.backend, page));
    if (extents->empty() || extents->back().segment != page.segment)
      extents->push_back({page.segment});
    extents->back().length = std::max(extents->back().length, page.end());
  }
  return memtable;
}

Result<Recovered> read_ledger(Backend& backend) {
  for (;;) {
    Recovered recovered{.root = TRY(decode_root(TRY(backend.read_root())))};
    const Pointer ledger = recovered.root.checkpoint.ledger;
    const Status loaded = recovered.ledger.load(backend, ledger);
    if (loaded.ok()) return recovered;
    if (TRY(decode_root(TRY(backend.read_root()))).checkpoint.ledger == ledger)
      return loaded.error();
  }
}

Result<Recovered> recover(Core& core) {
  const EngineSettings& settings = core.settings;
  if (!settings.snapshot.empty()) return recover_snapshot(core);

  const std::string root = TRY(core.backend.read_root());
  if (!settings.read_only) TRY(check_writable_root(root));
  Recovered recovered{.root = TRY(decode_root(root))};
  const auto unless_tolerated = [&](const Status& status, std::string_view loss,
                                    bool tolerated) -> Status {
    if (!status.is(Error::kDamage)) return status;
    if (!tolerated) return with_advice(status.error(), "'bigdir salvage' copies what is left");
    recovered.losses.push_back(fmt::format("{}: {}", loss, status.error().message()));
    log_line(fmt::format("{}: {}", core.backend.name(), recovered.losses.back()));
    return {};
  };

  const Status replayed = replay_log(core, recovered);
  recovered.log_is_whole = replayed.ok();
  TRY(unless_tolerated(replayed, "changes since the last checkpoint are lost",
                       settings.tolerate_damage));
  // Only a writer needs the ledger.
  const Status loaded = recovered.ledger.load(core.backend, recovered.root.checkpoint.ledger);
  recovered.ledger_is_whole = loaded.ok();
  if (loaded.ok() || settings.read_only) {
    TRY(unless_tolerated(loaded, "the record of space and snapshots is damaged", true));
  } else {
    TRY(rebuild_ledger(core.backend, recovered, loaded.error()));
  }
  const Status stocked = take_stock(core.backend, recovered);
  TRY(unless_tolerated(stocked, "some segments are lost", settings.tolerate_damage));

  const Lock lock(core.mutex);
  core.state.checkpoint = recovered.root.checkpoint;
  core.state.counters = recovered.root.counters;
  return recovered;
}

}  // namespace bigdir
