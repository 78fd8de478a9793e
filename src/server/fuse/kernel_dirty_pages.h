#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/result.h"
#include "server/fuse/cache_invalidator.h"

namespace bigdir::fuse {

// What programs have put in the kernel's page cache, through a shared mapping or under
// `-o writeback`, and the server has not seen yet. Any thread may call.
class KernelDirtyPages {
 public:
  explicit KernelDirtyPages(CacheInvalidator& invalidator) : invalidator_(invalidator) {}

  // For a kernel that does not wait for WRITEs that it has already sent. Call before serving.
  void wait_for_in_flight_writes(std::function<bool(Ino)> has_in_flight) {
    has_in_flight_ = std::move(has_in_flight);
  }

  // Waits for the kernel to write a range, by default the whole file. It drops clean pages too.
  // In a READ, a cached WRITE or a truncation it would deadlock on that request's page locks.
  void write_back(Ino ino, uint64_t offset = 0, uint64_t length = 0);
  // The same for every file. syncfs would only start the writes.
  void write_back_all(const KernelInodes& inodes);
  bool is_writing_back(Ino ino) const;

  // The kernel never retries a page, and the program that wrote it may be gone.
  void note_loss(uint64_t bytes, const Error& cause);
  // An error with the total that was lost, if anything was.
  Status losses() const;

 private:
  CacheInvalidator& invalidator_;
  std::function<bool(Ino)> has_in_flight_;

  mutable Mutex mutex_;
  std::vector<Ino> writing_back_ GUARDED_BY(mutex_);  // Once for each call under way.
  uint64_t lost_bytes_ GUARDED_BY(mutex_) = 0;
  std::optional<Error> first_cause_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::fuse
