#pragma once

#include <absl/container/btree_map.h>

#include <shared_mutex>

#include "base/mutex.h"
#include "fs/filesystem.h"

namespace bigdir::fuse {

// The kernel drops a file's pages when it hears of a new size or mtime. This catches the change
// made elsewhere that keeps both, as `cp -p` can, by its ctime. Any thread may call.
class FileVersions {
 public:
  // Null detaches, and returns once no call to the old one is under way.
  void attach(FrontCache* front);

  // Notes what the kernel is about to hear. True if `drop_pages` must come first.
  bool hides_a_change(const Attr& attr);
  void drop_pages(Ino ino);
  void forget(Ino ino);

 private:
  // Hashes, to keep the record small.
  struct Version {
    uint64_t size_and_mtime;
    uint64_t ctime;
  };

  Mutex mutex_;
  absl::btree_map<Ino, Version> versions_ GUARDED_BY(mutex_);
  std::shared_mutex front_mutex_;
  FrontCache* front_ = nullptr;
};

}  // namespace bigdir::fuse
