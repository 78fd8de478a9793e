#pragma once

#include "client/preload/connection.h"

// What stat has given, or a listing, for as long as nothing in the filesystem changes. Hold the
// StateLock.
namespace bigdir::preload {

// Two keyed hashes, which stand for a path.
struct PathKey {
  uint64_t first;
  uint64_t second;

  static PathKey of_directory(const Connection& connection, uint64_t ino);
  // Going on from this directory. `with("a").with("b")` is `with("a/b")`.
  PathKey with(std::string_view path) const;
  // For what a symbolic link at this path leads to.
  PathKey followed() const;
  friend bool operator==(const PathKey&, const PathKey&) = default;
};

// A Stat without a number says that the name is missing.
const bypass::Stat* find_stat(PathKey key, uint64_t epoch);
void prefetch_stat(PathKey key);
void remember_stat(PathKey key, uint64_t epoch, const bypass::Stat& stat);
// Call it when a stat had to be asked for. The cache grows while that keeps happening in one epoch.
void note_stat_miss(uint64_t epoch);

// These write to the program's memory, and return 0 or -EFAULT.
long store_stat(void* to, const bypass::Stat& stat, const Identity& mount);
long store_statx(void* to, const bypass::Stat& stat, const Identity& mount);

}  // namespace bigdir::preload
