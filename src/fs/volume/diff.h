#pragma once

#include "fs/volume/volume.h"

namespace bigdir {

// Valid only during the call that receives it. Paths start with a slash.
struct PathChange {
  enum class Kind : char { kAdded = '+', kRemoved = '-', kModified = 'M', kRenamed = 'R' };

  Kind kind;
  FileType type;
  std::string_view path;      // In the later state, unless it was removed or renamed.
  std::string_view new_path;  // If it was renamed.
};
using PathChangeVisitor = absl::FunctionRef<Status(const PathChange&)>;

// Visits what leads from one snapshot to another, in a time that follows from the changes. An empty
// name is the state of the superblock, which must stay as it is.
//
// Removals and renames come first, then additions, then modifications. A renamed directory stands
// for all that is in it. A directory is modified only if its mode, owner or extended attributes
// are. `options` gives the memory for both states together.
Status diff_volume(Backend& backend, const std::string& from, const std::string& to,
                   VolumeOptions options, Environment& environment, PathChangeVisitor visit);

}  // namespace bigdir
