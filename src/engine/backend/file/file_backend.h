#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/backend/backend.h"
#include "engine/backend/file/host_file.h"

namespace bigdir {

struct FileOptions {
  HostCache cache = HostCache::kAll;
  Duration timeout = BackendTraits().timeout;
  // How long a writer on another machine has to answer, before it is taken for dead.
  Duration lease = std::chrono::seconds(30);
  // How long a new writer waits for one that is not closing.
  Duration patience = kNoticeTime;
  // How long a dead segment stays for readers. By default that is 15 minutes, and on a local
  // filesystem only while there is a reader.
  std::optional<Duration> grace;
  // Asked before the lease is taken, so that a volume which is refused stays unchanged.
  Status (*check_superblock)(std::string_view superblock) = nullptr;
  // Without threads, a writer answers only when it writes.
  bool threads = true;
};

// A volume in one file. Opening waits for a writer that is closing. A writer fails with EBUSY
// after a moment for one that is not. Errors name the path.
Result<std::unique_ptr<Backend>> open_file_backend(const std::string& path, OpenMode mode,
                                                   const FileOptions& options = {});
Result<std::unique_ptr<Backend>> create_file_backend(const std::string& path);

// The same, on any disk.
Result<std::unique_ptr<Backend>> open_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                   OpenMode mode, Environment& environment,
                                                   const FileOptions& options = {.threads = false});
Result<std::unique_ptr<Backend>> create_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                     const FileOptions& options = {
                                                         .threads = false});

}  // namespace bigdir
