#include "server/fuse/file_versions.h"

#include <absl/hash/hash.h>

namespace bigdir::fuse {

void FileVersions::attach(FrontCache* front) {
  const std::unique_lock lock(front_mutex_);
  front_ = front;
}

bool FileVersions::hides_a_change(const Attr& attr) {
  if (attr.type() != FileType::kRegular) return false;
  const Version now{absl::HashOf(attr.size, attr.mtime.seconds, attr.mtime.nanoseconds),
                    absl::HashOf(attr.ctime.seconds, attr.ctime.nanoseconds)};
  const Lock lock(mutex_);
  const Version before = std::exchange(versions_.try_emplace(attr.ino, now).first->second, now);
  return before.size_and_mtime == now.size_and_mtime && before.ctime != now.ctime;
}

void FileVersions::drop_pages(Ino ino) {
  const std::shared_lock lock(front_mutex_);
  if (front_ != nullptr) front_->drop_contents(ino);
}

void FileVersions::forget(Ino ino) {
  const Lock lock(mutex_);
  versions_.erase(ino);
}

}  // namespace bigdir::fuse
