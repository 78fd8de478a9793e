#include "fs/volume/rig/sim_volume.h"

#include <fmt/core.h>

#include "engine/encryption.h"
#include "engine/file_reader.h"
#include "fs/posix/posix.h"

namespace bigdir::test {

VolumeOptions tiny_options() {
  return {.dirty_bytes = 64 * kKiB,
          .dirhash_min_bytes = 32,
          .tuning = {.node_bytes = 512,
                     .compresses_nodes = false,  // So that tests can find records.
                     .memtable_bytes = 32 * kKiB,
                     .cache_bytes = 8 * kKiB,
                     .min_run_names = 2,
                     .max_table_names = 4,
                     .ino_margin = 0,  // Models number their inodes without gaps.
                     .threads = false}};
}

uint64_t OpenVolume::stat(const std::string& name) const {
  Stats stats;
  fs->report(stats);
  return stats.at(name);
}

Result<std::shared_ptr<SimDisk>> make_sim_volume(const NewVolume& what, Environment& environment,
                                                 Environment* clock) {
  auto disk = std::make_shared<SimDisk>();
  TRY(format_sim_volume(*disk, what, environment, clock));
  return disk;
}

Status format_sim_volume(SimDisk& disk, const NewVolume& what, Environment& environment,
                         Environment* clock) {
  TRY(create_volume(*TRY(create_sim_backend(disk, environment)), what, environment));
  return TRY(open_sim_volume(disk, tiny_options(), environment, clock)).fs->close();
}

Result<OpenVolume> open_sim_volume(SimDisk& disk, const VolumeOptions& options,
                                   Environment& environment, Environment* clock) {
  const OpenMode mode = !options.snapshot.empty() ? OpenMode::kSnapshot
                        : options.read_only       ? OpenMode::kRead
                                                  : OpenMode::kWrite;
  auto volume =
      TRY(open_volume(TRY(open_sim_backend(disk, mode, environment)), options, environment));
  Volume* borrowed = volume.get();
  return OpenVolume{
      TRY(open_posix(std::move(volume), {.xattrs = true}, clock != nullptr ? *clock : environment)),
      borrowed};
}

Result<std::unique_ptr<Backend>> create_sim_backend(SimDisk& disk, Environment& environment) {
  auto backend = TRY(disk.create_backend(environment));
  if (!disk.is_encrypted) return backend;
  return create_encrypted(std::move(backend), {.wrapped = "a key of zeros"}, environment);
}

Result<std::unique_ptr<Backend>> open_sim_backend(SimDisk& disk, OpenMode mode,
                                                  Environment& environment) {
  auto backend = TRY(disk.open_backend(mode, environment));
  if (disk.is_encrypted)
    backend = TRY(open_encrypted(std::move(backend), {.wrapped = "a key of zeros"}, environment));
  if (mode == OpenMode::kWrite || !backend->traits().appends) return backend;
  return file_reader(std::move(backend), environment);
}

Result<std::unique_ptr<Backend>> read_sim_backend(SimDisk& disk) {
  return open_sim_backend(disk, OpenMode::kRead, Environment::system());
}

Result<Report> check_sim_volume(SimDisk& disk) {
  return check_volume(*TRY(read_sim_backend(disk)));
}

Status verify_sim_volume(SimDisk& disk) {
  const Report report = TRY(check_sim_volume(disk));
  if (report.problems.empty()) return {};
  const Problem& first = report.problems.front();
  return Error(EIO, fmt::format("check found {} problems, first at '{}{}': {}",
                                report.problem_count, first.snapshot, first.path, first.message));
}

}  // namespace bigdir::test
