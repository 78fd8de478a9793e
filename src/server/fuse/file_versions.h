#pragma once

#include <absl/container/btree_map.h>

#include "base/mutex.h"
#include "fs/types.h"

namespace bigdir::fuse {

// The kernel drops a file's pages when it gets a new size or mtime. A change made elsewhere can
// keep both, as with `cp -p`. This detects it by the ctime. Any thread may call.
class FileVersions {
 public:
  // Records what the kernel is about to get. True if its pages must be invalidated first.
  bool has_hidden_change(const Attr& attr);
  void forget(Ino ino);

 private:
  // Hashes, to keep the record small.
  struct Version {
    uint64_t size_and_mtime;
    uint64_t ctime;
  };

  Mutex mutex_;
  absl::btree_map<Ino, Version> versions_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::fuse
