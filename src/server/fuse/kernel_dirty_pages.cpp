#include "server/fuse/kernel_dirty_pages.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/size.h"

namespace bigdir::fuse {

void KernelDirtyPages::write_back(Ino ino, uint64_t offset, uint64_t length) {
  {
    const Lock lock(mutex_);
    writing_back_.push_back(ino);
  }
  // The kernel cannot drop a dirty page without writing it first.
  if (invalidator_.invalidate_pages(ino, offset, length) && has_in_flight_) {
    // Bounded, because a program may go on writing for ever.
    constexpr std::chrono::milliseconds kPause{1};
    for (auto pauses = std::chrono::seconds(10) / kPause; pauses > 0 && has_in_flight_(ino);
         --pauses) {
      Environment::system().sleep(kPause);
    }
  }
  const Lock lock(mutex_);
  writing_back_.erase(std::ranges::find(writing_back_, ino));
}

bool KernelDirtyPages::is_writing_back(Ino ino) const {
  const Lock lock(mutex_);
  return std::ranges::find(writing_back_, ino) != writing_back_.end();
}

void KernelDirtyPages::write_back_all(const KernelInodes& inodes) {
  for (Ino after = kNoIno;;) {
    const std::vector<Ino> inos = inodes.list(after, 4096);
    if (inos.empty()) return;
    for (const Ino ino : inos) write_back(ino);
    after = inos.back();
  }
}

void KernelDirtyPages::note_loss(uint64_t bytes, const Error& cause) {
  const Lock lock(mutex_);
  lost_bytes_ += bytes;
  if (first_cause_) return;
  first_cause_ = cause;
  log_line(cause.within("cannot store what a program has already written").message());
}

Status KernelDirtyPages::losses() const {
  const Lock lock(mutex_);
  if (!first_cause_) return {};
  return first_cause_->within(fmt::format(
      "{} written through mappings, with -o writeback or under bigdir run was not stored",
      format_size(lost_bytes_)));
}

}  // namespace bigdir::fuse
