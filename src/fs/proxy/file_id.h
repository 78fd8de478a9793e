#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/stat.h>

#include <atomic>

#include "base/mutex.h"
#include "fs/types.h"

namespace bigdir::proxy {

// Identifies an inode of the source. Its number alone does not, since sources reuse numbers.
struct FileId {
  // False if they are known to differ. Files with different numbers count as different.
  bool may_be(const FileId& other) const;
  // True only if both are known to be one file.
  bool is(const FileId& other) const {
    return number == other.number && generation != 0 && generation == other.generation;
  }

  Ino number = kNoIno;
  uint64_t generation = 0;  // Differs among the files that have had the number. Zero if unknown.
  uint64_t filesystem = 0;  // Zero for that of the source's root.
  FileType type{};
  bool stable_number = false;  // If not, it may change once the kernel forgets the inode.
  bool automount = false;      // Entering it mounts another filesystem.
};

struct SourceAttr : Attr {
  FileId id;
};

// Makes FileIds for all the filesystems under one source. Any thread may call.
class FileIds {
 public:
  // `root_type` is as statfs gives it.
  FileIds(uint64_t root_device, int64_t root_type)
      : root_device_(root_device), root_type_(root_type) {}

  void source_moved(uint64_t root_device) EXCLUDES(mutex_);

  Ino number(uint64_t device, uint64_t ino) const;
  // For what statx found at `name`, which is empty for `directory` itself.
  FileId of(int directory, const char* name, const struct statx& found) EXCLUDES(mutex_);
  // From what the kernel has cached. Its number is kNoIno if that fails.
  FileId of(int fd) EXCLUDES(mutex_);

 private:
  int64_t filesystem_type(uint64_t device, int directory, const char* name) EXCLUDES(mutex_);

  std::atomic<uint64_t> root_device_;
  const int64_t root_type_;
  Mutex mutex_;
  absl::flat_hash_map<uint64_t, int64_t> types_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::proxy
