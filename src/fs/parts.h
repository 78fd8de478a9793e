#pragma once

#include <memory>

#include "fs/following.h"
#include "fs/local_filesystem.h"
#include "fs/maintenance.h"
#include "fs/snapshots.h"

namespace bigdir {

// An open source, as the parts that its kind has. Close `fs` before destroying it.
struct FilesystemParts {
  std::unique_ptr<Filesystem> fs;
  LocalFilesystem* local = nullptr;    // The same object, unless the source is a directory.
  Snapshots* snapshots = nullptr;      // For a volume. Valid until `fs` is closed.
  Maintenance* maintenance = nullptr;  // The same.
  Following* following = nullptr;      // The same, if it follows a file's writer.
};

}  // namespace bigdir
