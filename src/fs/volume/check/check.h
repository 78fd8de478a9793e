#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/backend/backend.h"
#include "fs/filesystem.h"

namespace bigdir {

struct Problem {
  std::string snapshot;  // Empty for the present state.
  Ino ino = kNoIno;      // Of the file that it affects, if there is one.
  // From the root, as in "/a/b". Where names are lost it starts with an inode, as in "#12/b".
  std::string path;
  std::string message;
};

struct Report {
  static constexpr size_t kMaxListed = 10'000;

  uint64_t problem_count = 0;
  uint64_t mendable_count = 0;     // Of those: a bad copy that has a good twin.
  std::vector<Problem> problems;   // The first kMaxListed.
  std::vector<std::string> notes;  // Worth knowing, though nothing is wrong or lost.

  // What was checked, or copied, of the present state.
  uint64_t directories = 0;
  uint64_t files = 0;
  uint64_t data_bytes = 0;
  uint64_t snapshots = 0;
};

// Called now and then with the number of inodes done, and an estimate of the total.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

// Verifies all that a volume and its snapshots hold, in a bounded amount of memory. Damage goes in
// the report; an error means that the volume could not be examined. It never writes.
Result<Report> check_volume(Backend& stored, const Progress& progress = nullptr);

// Copies all that can be read of a volume's present state into `target`, which must be empty and
// have xattrs on. The report's problems are what was lost. It never writes to `stored`.
Result<Report> salvage_volume(Backend& stored, Filesystem& target,
                              const Progress& progress = nullptr);

}  // namespace bigdir
