#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <vector>

#include "fs/posix/notes.h"
#include "fs/volume/volume.h"

namespace bigdir {

struct NameIn {
  Ino dir = kNoIno;
  std::string name;

  friend bool operator==(const NameIn&, const NameIn&) = default;
};

// Leads from inodes back to their paths, in a volume that does not change.
class PathFinder {
 public:
  explicit PathFinder(Volume& volume) : volume_(volume) {}

  Volume& volume() const { return volume_; }

  // Whether its inodes know where their names are. If not, `search_for` those of interest.
  Result<bool> knows_names();
  // Reads every entry, and remembers those of these files and of all directories.
  Status search_for(const absl::flat_hash_set<Ino>& files);

  Result<std::optional<Inode>> inode(Ino ino);
  // Those that a path from the root leads to.
  Result<std::vector<NameIn>> names_of(const Inode& inode);
  // As "/a/b", and empty for the root. Nothing if it has been removed, alone or with a tree.
  Result<std::optional<std::string>> path_of(Ino dir);

 private:
  Result<std::vector<NameIn>> stored_names_of(const Inode& inode);

  Volume& volume_;
  std::optional<absl::flat_hash_map<Ino, std::vector<posix::Link>>> searched_;
  absl::flat_hash_map<Ino, std::optional<std::string>> paths_;
  uint64_t path_bytes_ = 0;
};

}  // namespace bigdir
