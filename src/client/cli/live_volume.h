#pragma once

#include <memory>
#include <optional>

#include "base/mount_table.h"
#include "engine/backend/backend.h"
#include "fs/source/source.h"

// A volume as verbs name it: by its file or address, or by where it is mounted.

namespace bigdir::cli {

inline constexpr const char* kLiveVolumeHelp = "A volume, or where it is mounted";

// Where a server must do the work: `source` itself, or the writable mount of that file.
std::optional<std::string> mountpoint_of(const Source& source);

struct LiveVolume {
  Source source;                    // The file or the address.
  std::optional<MountEntry> mount;  // Unless the work can be done without a server.
};
Result<LiveVolume> find_volume(const std::string& name);

// One state of it, which stays as it is. A mount's server keeps the blocks in place, and this
// process reads them.
Result<std::unique_ptr<Backend>> open_for_reading(const LiveVolume& volume,
                                                  const SourceOptions& options = {});

}  // namespace bigdir::cli
