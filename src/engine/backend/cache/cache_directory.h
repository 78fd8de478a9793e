#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace bigdir {

// One user's directory of cached files, which any number of processes keep within a size by
// removing those that were used least recently. Any of it may be deleted at any time. Any thread
// may call.
class CacheDirectory {
 public:
  // It lies in `parent`. By default it takes 10 GiB, or half of the room on its disk if that is
  // less.
  CacheDirectory(std::string parent, std::optional<uint64_t> limit_bytes);

  // The first call. Makes it if it is missing, and refuses one that is not private.
  Status open();
  const std::string& path() const { return path_; }

  // A name is hexadecimal digits and hyphens. Opening counts as a use.
  Result<UniqueFd> open_file(const std::string& name, bool creates);
  void remove_file(const std::string& name);
  // Call before adding so much to the files.
  Status make_room(uint64_t bytes);
  // For a disk that is full all the same. False if there is nothing to remove.
  bool shrink();

 private:
  std::shared_ptr<const UniqueFd> directory();
  Result<UniqueFd> open_or_make(const char* name);
  // Removes files until the rest have seven eighths of `bytes`, if they have more. Returns their
  // size.
  uint64_t trim(uint64_t bytes);
  uint64_t limit(uint64_t used_bytes);

  const std::string parent_;
  const std::string path_;
  const std::optional<uint64_t> limit_bytes_;

  Mutex room_mutex_;  // Taken before the other.
  // What this process has added to the shared count, and not yet to the files.
  uint64_t credit_bytes_ GUARDED_BY(room_mutex_) = 0;
  Mutex mutex_;
  std::shared_ptr<const UniqueFd> directory_ GUARDED_BY(mutex_) = std::make_shared<UniqueFd>();
};

}  // namespace bigdir
