#pragma once

#include <memory>
#include <string>

#include "fs/parts.h"
#include "fs/source/options.h"

namespace bigdir {

class Store;

// Where files are kept.
struct Source {
  SourceKind kind;
  std::string name;      // As it was given, for messages.
  std::string location;  // The same from any working directory.

  bool in_bucket() const;
};

// Reads `mem:`, an existing directory, or else a volume, which need not exist: s3://BUCKET/PREFIX,
// or a path.
Result<Source> parse_source(const std::string& text);

// Fails if a bucket cannot be asked.
Result<bool> source_exists(const Source& source, const SourceOptions& options);
// Refuses a mountpoint from which `source` cannot be served.
Status check_source_mountpoint(const Source& source, const std::string& mountpoint);

// Makes an empty volume whose root belongs to this user. Never touches an existing file.
Status create_source(const Source& source, const SourceOptions& options);
// Undoes create_source. An empty volume in a bucket stays, since another may be opening it.
void remove_source(const Source& source);

// May start threads, so fork first.
Result<FilesystemParts> open_source(const Source& source, const SourceOptions& options);

// The same for a source that must be a volume, and so has every part.
struct OpenedVolume {
  std::unique_ptr<LocalFilesystem> fs;
  Snapshots& snapshots;
  Maintenance& maintenance;
  Store& store;  // Under `fs`.
  Following* following = nullptr;
};
Result<OpenedVolume> open_volume_source(const Source& source, const SourceOptions& options);

}  // namespace bigdir
