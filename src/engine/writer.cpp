#include "engine/writer.h"

#include <fmt/core.h>

#include "base/blocking.h"

namespace bigdir {
namespace {

// A writer that crashed, or lost its lease, may have used serials that its last root does not show.
// This is far more than it can use between two commits.
constexpr uint64_t kSerialMargin = 1 << 16;

}  // namespace

Writer::Writer(Core& core, Recovered recovered)
    : core_(core),
      cap_bytes_(core.settings.cap_bytes != 0 ? core.settings.cap_bytes : recovered.root.cap_bytes),
      first_serial_(recovered.root.next_serial +
                    (recovered.root.closed_cleanly ? 0 : kSerialMargin)),
      survivors_(recovered.root.closed_cleanly ? std::nullopt : std::optional(recovered.segments)),
      slots_(core.backend, cap_bytes_, first_serial_, recovered.segments),
      committer_(core, slots_, recovered.root, std::move(recovered.log_extents)),
      checkpointer_(core, slots_, committer_, std::move(recovered.ledger), recovered.root.codec()),
      cleaner_(core, slots_, checkpointer_),
      housekeeper_(core, slots_, committer_, checkpointer_, cleaner_, cap_bytes_),
      admission_(core, slots_, committer_, checkpointer_, cleaner_, housekeeper_) {}

Status Writer::open() {
  TRY(committer_.mark_closed(false));
  if (survivors_) TRY(core_.backend.remove_all_but(*std::exchange(survivors_, std::nullopt)));
  if (core_.settings.threads) housekeeper_.start();
  return {};
}

Status Writer::checkpoint() {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  return checkpointer_.checkpoint();
}

Status Writer::compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on) {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  TRY(checkpointer_.checkpoint({.seal_segments = true}));
  const uint64_t moved_before = cleaner_.moved_bytes();
  // Moving pages rewrites nodes, which leaves some dead space of its own for a second pass.
  for (const uint64_t percent : {95, 75}) {
    const Cleaner::Policy policy{.max_live_percent = percent, .below_serial = slots_.next_serial()};
    while (TRY(cleaner_.clean(policy))) {
      if (!go_on(cleaner_.moved_bytes() - moved_before)) return Error(EINTR);
    }
  }
  return slots_.trim(housekeeper_.room().grow_bytes(), 0);
}

Status Writer::close() {
  housekeeper_.stop();
  const Lock lock(checkpointer_.mutex);
  if (checkpointer_.has_changes() || slots_.next_serial() != first_serial_) {
    TRY(checkpointer_.checkpoint({.seal_segments = true}));
  }
  TRY(committer_.mark_closed(true));
  return give_back_space();
}

Status Writer::give_back_space() {
  // Deleting must work even if the host fills up before the next mount. Where that is near, all of
  // the reserve stays, and so do the unused ends of segments, which cleaning turns into more.
  const Room room(core_, slots_);
  if (TRY(core_.backend.free_bytes()) < kGiB) return slots_.trim(room.grow_bytes(), 0);

  for (const auto& [slot, segment] : checkpointer_.ledger().segments()) {
    const uint64_t end = round_up(segment.length, kSectorBytes);
    const bool has_long_tail = end + 16 * kSectorBytes < core_.backend.segment_bytes();
    if (segment.serial >= first_serial_ && has_long_tail) TRY(core_.backend.release(slot, end));
  }
  // For a small volume on a roomy host, a reserve is not worth several times its size.
  const bool worth_it = slots_.used_bytes() >= 6 * room.delete_bytes();
  return slots_.trim(worth_it ? room.delete_bytes() : 0, 0);
}

Status Writer::create_snapshot(const std::string& name) {
  if (name.empty() || name.size() > kMaxSnapshotNameBytes) {
    return Error(EINVAL, fmt::format("a snapshot's name has 1 to {} bytes", kMaxSnapshotNameBytes));
  }
  TRY(Access::run(core_, [&](Access& access) { return admit(access, 0, Intent::kGrow); }));
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  if (checkpointer_.ledger().find_snapshot(name) != nullptr) {
    return Error(EEXIST, fmt::format("there is already a snapshot named '{}'", name));
  }
  // What is written next must not share a segment with the snapshot, or it could not be cleaned.
  return checkpointer_.checkpoint({.seal_segments = true, .new_snapshot = name});
}

Status Writer::delete_snapshot(const std::string& name) {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  const Snapshot* snapshot = checkpointer_.ledger().find_snapshot(name);
  if (snapshot == nullptr)
    return Error(ENOENT, fmt::format("there is no snapshot named '{}'", name));
  const Generation generation = snapshot->checkpoint.generation;
  if (const Status pinned = core_.backend.pin(raw(generation), PinMode::kExclusive); !pinned.ok()) {
    return pinned.code() == EBUSY ? Error(EBUSY, fmt::format("snapshot '{}' is in use", name))
                                  : pinned.error();
  }
  // It needs no admission: the floor of room is there for it.
  TRY(checkpointer_.checkpoint({.old_snapshot = generation}));
  housekeeper_.wake();
  return core_.backend.pin(raw(generation), PinMode::kNone);
}

std::vector<Snapshot> Writer::snapshots() {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  return checkpointer_.ledger().list_snapshots();
}

uint64_t Writer::taken_bytes() {
  const Lock lock(core_.mutex);
  return checkpointer_.needed_bytes() + committer_.written_bytes() + core_.state.dirty_bytes() +
         housekeeper_.room().grow_bytes();
}

void Writer::report(Stats& stats) {
  committer_.report(stats);
  checkpointer_.report(stats);
  stats["space.segment_bytes"] = slots_.used_bytes();
  stats["space.reserved_bytes"] = slots_.room_bytes();
  stats["space.cleaned_bytes"] = cleaner_.moved_bytes();
  stats["dirty.limit_bytes"] = housekeeper_.dirty_limit_bytes();
  const Lock lock(core_.mutex);
  admission_.report(stats);
}

}  // namespace bigdir
