#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/result.h"

namespace bigdir {

struct SnapshotInfo {
  std::string name;
  Time created;
  // What no other snapshot has, nor the present. Unknown unless measured, or after damage.
  std::optional<uint64_t> exclusive_bytes;
};

// The named, unchanging states of a filesystem. Any thread may call.
class Snapshots {
 public:
  // It has all that was done before the call, and is durable when that returns.
  virtual Status create(const std::string& name) = 0;
  virtual Status remove(const std::string& name) = 0;
  // Oldest first.
  virtual Result<std::vector<SnapshotInfo>> list() = 0;
  // The same with their sizes, in a time that follows from how much they differ.
  virtual Result<std::vector<SnapshotInfo>> measure() = 0;

 protected:
  ~Snapshots() = default;
};

}  // namespace bigdir
