#include "server/fuse/dirty_pages.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/size.h"
#include "server/fuse/notices.h"

namespace bigdir::fuse {

void DirtyPages::attach(int device) {
  const std::unique_lock lock(device_mutex_);
  device_ = device;
}

void DirtyPages::collect(Ino ino, uint64_t offset, uint64_t length) {
  const std::shared_lock attached(device_mutex_);
  if (device_ == kDetached) return;
  {
    const Lock lock(mutex_);
    collecting_.push_back(ino);
  }
  // The kernel cannot drop a dirty page without writing it first.
  invalidate_pages(device_, ino, offset, length);
  // A program may go on writing for ever.
  constexpr int kMostPauses = 10'000;
  for (int pauses = 0; are_arriving_ && are_arriving_(ino) && pauses < kMostPauses; ++pauses) {
    Environment::system().sleep(std::chrono::milliseconds(1));
  }
  const Lock lock(mutex_);
  collecting_.erase(std::ranges::find(collecting_, ino));
}

bool DirtyPages::is_collecting(Ino ino) const {
  const Lock lock(mutex_);
  return std::ranges::find(collecting_, ino) != collecting_.end();
}

void DirtyPages::collect_all(const KernelInodes& inodes) {
  for (Ino after = kNoIno;;) {
    const std::vector<Ino> inos = inodes.list(after, 4096);
    if (inos.empty()) return;
    for (const Ino ino : inos) collect(ino);
    after = inos.back();
  }
}

void DirtyPages::note_loss(uint64_t bytes, const Error& cause) {
  const Lock lock(mutex_);
  lost_bytes_ += bytes;
  if (first_cause_) return;
  first_cause_ = cause;
  log_line(cause.within("cannot store pages from the kernel's cache").message());
}

Status DirtyPages::losses() const {
  const Lock lock(mutex_);
  if (!first_cause_) return {};
  return first_cause_->within(fmt::format(
      "{} written through mappings or with -o writeback was not stored", format_size(lost_bytes_)));
}

}  // namespace bigdir::fuse
