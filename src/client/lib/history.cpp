// Snapshots, and the differences between them.

#include "fs/volume/diff.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

// Returns the value of `work`. Its errors concern the whole volume.
template <class Work>
auto on_volume(const Volume& volume, Work work) {
  Volume::Shared& shared = *Volume::Shared::of(volume);
  return Volume::Shared::value_of(shared.attempt(work), shared.source().name);
}

}  // namespace

void Volume::create_snapshot(const std::string& name) {
  on_volume(*this, [&](Session& session) -> Status {
    TRY(session.sync(/*is_last=*/false));
    return session.snapshots.create(name);
  });
}

void Volume::remove_snapshot(const std::string& name) {
  on_volume(*this, [&](Session& session) { return session.snapshots.remove(name); });
}

std::vector<SnapshotEntry> Volume::snapshots() const {
  std::vector<SnapshotEntry> entries;
  for (const SnapshotInfo& snapshot :
       on_volume(*this, [](Session& session) { return session.snapshots.list(); })) {
    const std::chrono::seconds created(snapshot.created.seconds);
    entries.push_back({snapshot.name, std::chrono::system_clock::time_point(created)});
  }
  return entries;
}

std::vector<Difference> Volume::diff(const std::string& from,
                                     const std::optional<std::string>& to) const {
  const Shared& shared = *Shared::of(*this);
  SourceOptions options = shared.source_options();
  const std::string later = to.value_or(options.snapshot);
  const bool is_writer = !options.read_only;
  options.read_only = true;
  options.follow = false;
  options.snapshot.clear();

  std::vector<Difference> differences;
  const auto add = [&](const PathChange& change) {
    differences.push_back({static_cast<Difference::Kind>(change.kind), standard_type(change.type),
                           std::string(change.path), std::string(change.new_path)});
    return Status();
  };
  const auto compare = [&](OpenMode mode, std::string_view superblock) -> Status {
    const auto backend =
        at_state(TRY(open_backend(shared.source(), options, mode)), std::string(superblock));
    return diff_volume(*backend, from, later, TRY(volume_options(shared.source(), options)),
                       Environment::system(), add);
  };
  on_volume(*this, [&](Session& session) -> Status {
    if (from.empty() || to == "") return Error(EINVAL, "a snapshot's name cannot be empty");
    if (!later.empty()) return compare(OpenMode::kSnapshot, "");
    if (!is_writer) return compare(OpenMode::kRead, "");
    TRY(session.sync(/*is_last=*/false));
    return session.maintenance.hold(
        [&](std::string_view superblock) { return compare(OpenMode::kSnapshot, superblock); });
  });
  return differences;
}

}  // namespace v2
}  // namespace bigdir
