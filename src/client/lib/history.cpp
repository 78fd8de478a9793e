// Snapshots, the differences between them, and clones.

#include "fs/source/clones.h"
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

// Returns the value of `work`, which is given a volume that is not open, with its options.
template <class Work>
auto on_location(const std::string& location, const Options& options, Work work) {
  const InterruptScope scope([&] {
    return options.interrupted && options.interrupted() ? Error(Error::kInterrupted) : Status();
  });
  const auto run = [&]() -> std::invoke_result_t<Work, const Source&, const SourceOptions&> {
    const Source source = TRY(parse_location(location));
    // Only a reader may name a snapshot.
    SourceOptions wanted = TRY(source_options_for(source, Mode::kRead, options));
    wanted.read_only = wanted.follow = false;
    return work(source, wanted);
  };
  return Volume::Shared::value_of(run(), location);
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
  Source source = shared.source();
  if (std::exchange(options.branch, false)) source.location = options.branch_location;

  std::vector<Difference> differences;
  const auto add = [&](const PathChange& change) {
    differences.push_back({static_cast<Difference::Kind>(change.kind), standard_type(change.type),
                           std::string(change.path), std::string(change.new_path)});
    return Status();
  };
  const auto compare = [&](OpenMode mode, std::string_view superblock) -> Status {
    const auto backend =
        at_state(TRY(open_backend(source, options, mode)), std::string(superblock));
    return diff_volume(*backend, from, later, TRY(volume_options(source, options)),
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

void Volume::clone(const std::string& volume, const std::string& clone, const Options& options) {
  on_location(volume, options, [&](const Source& source, const SourceOptions& wanted) -> Status {
    return clone_volume(source, TRY(parse_location(clone)), wanted);
  });
}

MergeResult Volume::merge(const std::string& clone, const std::string& volume, Winner winner,
                          bool deletes_clone, const Options& options) {
  const Prefer prefer = winner == Winner::kClone    ? Prefer::kClone
                        : winner == Winner::kVolume ? Prefer::kVolume
                                                    : Prefer::kNeither;
  MergeReport report =
      on_location(clone, options,
                  [&](const Source& source, const SourceOptions& wanted) -> Result<MergeReport> {
                    if (!wanted.snapshot.empty()) return Error(EINVAL, "a merge takes no snapshot");
                    return merge_clone(source, TRY(parse_location(volume)), wanted,
                                       {.prefer = prefer, .deletes_clone = deletes_clone});
                  });
  return {report.is_applied, report.changes, report.conflict_count, std::move(report.conflicts)};
}

void Volume::release_clone(const std::string& volume, const std::string& clone,
                           const Options& options) {
  on_location(volume, options, [&](const Source& source, const SourceOptions& wanted) -> Status {
    TRY(parse_location(clone));
    return bigdir::release_clone(source, clone, wanted);
  });
}

}  // namespace v2
}  // namespace bigdir
