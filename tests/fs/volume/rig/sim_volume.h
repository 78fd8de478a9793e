#pragma once

#include "fs/local_filesystem.h"
#include "fs/volume/check/check.h"
#include "fs/volume/rig/sim_disk.h"
#include "fs/volume/volume.h"

namespace bigdir::test {

// Sizes so small that a few hundred operations cross checkpoints, cleaning and index merges, and
// nearly every read misses the cache. There are no threads.
inline constexpr NewVolume kTinyVolume{.segment_bytes = kMinSegmentBytes};
VolumeOptions tiny_options();

// A volume under the POSIX rules, with xattrs on. Dropping it without `fs->close()` is a kill.
struct OpenVolume {
  std::unique_ptr<LocalFilesystem> fs;
  Volume* volume = nullptr;  // Owned by `fs`.

  uint64_t stat(const std::string& name) const;
};

// A new disk that holds an empty volume, with its root directory. Files take their times from
// `clock`, if it is given.
Result<std::shared_ptr<SimDisk>> make_sim_volume(const NewVolume& what, Environment& environment,
                                                 Environment* clock = nullptr);
// The same, on a blank disk of any kind.
Status format_sim_volume(SimDisk& disk, const NewVolume& what, Environment& environment,
                         Environment* clock = nullptr);
Result<OpenVolume> open_sim_volume(SimDisk& disk, const VolumeOptions& options,
                                   Environment& environment, Environment* clock = nullptr);

// With the key, if the disk is encrypted.
Result<std::unique_ptr<Backend>> create_sim_backend(SimDisk& disk, Environment& environment);
Result<std::unique_ptr<Backend>> open_sim_backend(SimDisk& disk, OpenMode mode,
                                                  Environment& environment);
Result<std::unique_ptr<Backend>> read_sim_backend(SimDisk& disk);
Result<Report> check_sim_volume(SimDisk& disk);
// Fails with the first problem that a check finds.
Status verify_sim_volume(SimDisk& disk);

}  // namespace bigdir::test
