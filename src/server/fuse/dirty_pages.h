#pragma once

#include <functional>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "base/mutex.h"
#include "base/result.h"
#include "server/fuse/kernel_inodes.h"

namespace bigdir::fuse {

// What programs have put in the kernel's page cache, through a shared mapping or under
// `-o writeback`, and the server has not seen yet. Any thread may call.
class DirtyPages {
 public:
  static constexpr int kDetached = -1;
  static constexpr uint64_t kToTheEnd = 0;

  // The loop must serve while a device is attached. Detaching waits for every `collect`.
  void attach(int device);
  // For a kernel that does not wait for pages that it has already sent. Call before serving.
  void await_arrivals(std::function<bool(Ino)> are_arriving) {
    are_arriving_ = std::move(are_arriving);
  }

  // Has the kernel write the dirty pages of a range, and waits for that. It also drops the clean
  // ones. Never call it for a READ, a WRITE or a change of size, whose locks it would wait for.
  void collect(Ino ino, uint64_t offset = 0, uint64_t length = kToTheEnd);
  // The same for every file. syncfs would only start the writes.
  void collect_all(const KernelInodes& inodes);
  bool is_collecting(Ino ino) const;

  // The kernel never offers a page twice, and its writer may not be there to hear of the failure.
  void note_loss(uint64_t bytes, const Error& cause);
  // An error that tells of all that was lost, if anything was.
  Status losses() const;

 private:
  std::shared_mutex device_mutex_;
  int device_ = kDetached;
  std::function<bool(Ino)> are_arriving_;

  mutable Mutex mutex_;
  std::vector<Ino> collecting_ GUARDED_BY(mutex_);  // Once for each `collect` under way.
  uint64_t lost_bytes_ GUARDED_BY(mutex_) = 0;
  std::optional<Error> first_cause_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::fuse
