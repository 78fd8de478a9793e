#include "server/fuse/file_versions.h"

#include <absl/hash/hash.h>

namespace bigdir::fuse {

bool FileVersions::has_hidden_change(const Attr& attr) {
  if (attr.type() != FileType::kRegular) return false;
  const Version now{absl::HashOf(attr.size, attr.mtime.seconds, attr.mtime.nanoseconds),
                    absl::HashOf(attr.ctime.seconds, attr.ctime.nanoseconds)};
  const Lock lock(mutex_);
  const Version before = std::exchange(versions_.try_emplace(attr.ino, now).first->second, now);
  return before.size_and_mtime == now.size_and_mtime && before.ctime != now.ctime;
}

void FileVersions::forget(Ino ino) {
  const Lock lock(mutex_);
  versions_.erase(ino);
}

}  // namespace bigdir::fuse
