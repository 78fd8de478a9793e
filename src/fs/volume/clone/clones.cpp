#include "fs/volume/clone/clones.h"

#include <fmt/core.h>

#include "engine/clone.h"
#include "fs/volume/clone/desk.h"

namespace bigdir::cloning {
namespace {

// A file must have no older one to fall back to.
Status store_superblock(Backend& backend, const Superblock& superblock) {
  for (int copies = backend.traits().appends ? 2 : 1; copies > 0; --copies)
    TRY(backend.named(backend.write_superblock(encode_superblock(superblock))));
  return {};
}

Status release_pin(Desk& desk, uint64_t pin) {
  TRY(desk.ask({Request::Kind::kRelease, pin}));
  desk.tidy(pin);
  return {};
}

Status delete_volume(Site& site, std::unique_ptr<Backend> backend, const std::string& location) {
  TRY(backend->named(backend->remove_all_but({})));
  backend->begin_closing();
  TRY(backend->named(backend->sync()));
  backend.reset();
  return site.remove(location);
}

Status check_is_parent(const Superblock& clone, const std::string& name, Backend& volume) {
  if (!clone.is_clone()) return Error(EINVAL, name + ": not a clone");
  if (clone.parent.uuid == TRY(superblock_of(volume)).uuid) return {};
  return Error(EINVAL, fmt::format("{}: it is a clone of {}, and {} is another volume", name,
                                   place_named_by(clone.parent.location), volume.name()));
}

struct LockedClone {
  std::unique_ptr<Backend> backend;  // Null if it is not there.
  std::string location;
  uint64_t pin = 0;
};

// The clone at `location`, if it depends on this very volume. A copy of a volume has its pins too.
Result<LockedClone> lock_clone(Site& site, const std::string& location, const std::string& volume,
                               Backend& parent) {
  const auto seen = site.open(location, OpenMode::kSnapshot, parent.cipher());
  const Result<Superblock> superblock = seen.ok() ? superblock_of(**seen) : seen.error();
  if (!superblock.ok() && (is_transient(superblock.error()) || superblock.code() == EACCES))
    return superblock.error();
  if (!superblock.ok() || !check_is_parent(*superblock, location, parent).ok() ||
      std::ranges::count(places_of(superblock->parent.location, location), volume) == 0) {
    return LockedClone();
  }
  return LockedClone{TRY(site.open(location, OpenMode::kWrite, parent.cipher())), location,
                     superblock->parent.pin};
}

}  // namespace

std::string id_of_pin(uint64_t pin) { return fmt::format("{:016x}", pin); }

Status make_clone(Site& site, const std::string& volume, const std::string& clone,
                  const std::string& snapshot) {
  Environment& environment = site.environment();
  const std::string parent = TRY(refer_to(volume, clone));
  const Request request{Request::Kind::kPin, environment.random() >> 1,
                        TRY(refer_to(clone, volume)), snapshot};
  return Desk::visit(site, volume, [&](Desk& desk) -> Status {
    std::unique_ptr<Backend> backend = TRY(site.create(clone, desk.volume().cipher()));
    backend->format(desk.volume().segment_bytes());
    const Result<Reply> pinned = desk.ask(request);
    const auto store = [&]() -> Status {
      Superblock superblock = TRY(decode_superblock(TRY(pinned).superblock));
      superblock.uuid = {environment.random(), environment.random()};
      superblock.parent.location = parent;
      // A file's cap counts each segment as full, and most of a bucket's are not.
      if (backend->traits().appends != desk.volume().traits().appends) superblock.cap_bytes = 0;
      return store_superblock(*backend, superblock);
    };
    Status stored = store();
    if (stored.ok()) return stored;
    backend.reset();
    if (site.remove(clone).ok() && pinned.ok()) (void)release_pin(desk, request.pin);
    return stored;
  });
}

// The pin says that the merge was made until the clone says so itself. Only then does it go.
Result<MergeReport> merge_clone(Site& site, const std::string& clone, const std::string& volume,
                                MergeOptions options) {
  MergeReport report{.is_applied = true, .was_applied_before = true};
  std::unique_ptr<Backend> backend;
  TRY(Desk::visit(site, volume, [&](Desk& desk) -> Status {
    if (clone == volume) return Error(EINVAL, clone + ": it cannot be merged into itself");
    backend = TRY(site.open(clone, OpenMode::kWrite, desk.volume().cipher()));
    Superblock superblock = TRY(superblock_of(*backend));
    TRY(check_is_parent(superblock, clone, desk.volume()));
    if (!superblock.parent.is_merged) {
      const bool has_snapshots =
          !TRY(backend->named(read_usage_table(*backend))).usage_table.snapshots().empty();
      report = TRY(desk.ask({.kind = Request::Kind::kMerge,
                             .pin = superblock.parent.pin,
                             .clone = TRY(refer_to(clone, volume)),
                             .state = state_digest(superblock),
                             .prefer = options.prefer}))
                   .report;
      report.is_kept = report.is_applied && has_snapshots;
      if (!report.is_applied || report.is_kept) return {};
    }
    Status ended;
    if (!std::exchange(superblock.parent.is_merged, true))
      ended = store_superblock(*backend, superblock);
    if (ended.ok()) ended = release_pin(desk, superblock.parent.pin);
    return ended.ok() ? ended : ended.error().within("merged, but not released; run it again");
  }));
  if (!options.deletes_clone || !report.is_applied || report.is_kept) return report;
  const Status deleted = delete_volume(site, std::move(backend), clone);
  return deleted.ok() ? Result<MergeReport>(report)
                      : deleted.error().within("merged, but not deleted");
}

Status release_clone(Site& site, const std::string& volume, const std::string& clone,
                     std::string_view id) {
  LockedClone locked;
  TRY(Desk::visit(site, volume, [&](Desk& desk) -> Status {
    Backend& parent = desk.volume();
    locked = TRY(lock_clone(site, clone, volume, parent));
    std::vector<uint64_t> pins;
    if (locked.backend != nullptr) pins.push_back(locked.pin);
    const Recovered recovered = TRY(parent.named(read_usage_table(parent)));
    for (const auto& [number, pin] : recovered.usage_table.pins()) {
      const std::vector<std::string> places = places_of(pin.location, volume);
      if (locked.backend != nullptr) break;
      if (id == id_of_pin(number) || std::ranges::count(places, clone) > 0) pins.push_back(number);
      for (size_t i = 0; id == id_of_pin(number) && i < places.size() && !locked.backend; ++i) {
        locked = TRY(lock_clone(site, places[i], volume, parent));
        if (locked.pin != number) locked = {};
      }
    }
    if (pins.empty()) return Error(ENOENT, fmt::format("{}: it has no clone {}", volume, id));
    if (pins.size() > 1)
      return Error(EINVAL, fmt::format("{}: several clones were at {}; give an ID", volume, id));
    if (locked.backend != nullptr) {
      const Result<Recovered> own = read_usage_table(*locked.backend);
      if (own.ok() && !own->usage_table.pins().empty())
        return Error(EBUSY, locked.location + ": it has clones of its own");
    }
    return release_pin(desk, pins.front());
  }));
  if (locked.backend == nullptr) return {};
  return delete_volume(site, std::move(locked.backend), locked.location);
}

}  // namespace bigdir::cloning
