#include "engine/backend/file/file_locks.h"

#include <fmt/core.h>
#include <unistd.h>

#include "engine/backend/file/file_lease.h"

namespace bigdir {
namespace {

constexpr uint64_t kUseLock = 0;
// Held, shared, by whoever has that one, until it begins to close.
constexpr uint64_t kStayLock = 1;
constexpr uint64_t kFirstPinLock = 16;
constexpr uint64_t kFirstEpochLock = uint64_t{1} << 61;
// Each user also holds the one of these that has its process id, so that a refusal can name it.
constexpr uint64_t kFirstProcessLock = uint64_t{1} << 62;
constexpr uint64_t kProcessLocks = uint64_t{1} << 32;

constexpr Duration kLockPollGap = std::chrono::milliseconds(5);
// A writer on a share does not show its epochs, since a lock there takes a round trip.
constexpr Duration kUsualCommitTime = std::chrono::milliseconds(750);

}  // namespace

Status FileLocks::take(OpenMode mode, Duration patience) {
  if (mode == OpenMode::kSnapshot) return {};
  if (mode == OpenMode::kRead) return join_writer();
  return take_use_lock(mode == OpenMode::kWrite ? PinMode::kExclusive : PinMode::kShared, patience);
}

Status FileLocks::take_use_lock(PinMode mode, Duration patience) {
  const Duration start = environment_.uptime();
  while (!TRY(disk_.try_lock(kUseLock, mode))) {
    const Duration timeout = TRY(disk_.find_lock(kStayLock, 1)) ? patience : kClosingTime;
    if (environment_.uptime() - start > timeout) return explain_conflict();
    TRY(pause_for(environment_, kLockPollGap));
  }
  TRY(disk_.try_lock(kStayLock, PinMode::kShared));
  (void)disk_.try_lock(kFirstProcessLock + ::getpid(), PinMode::kShared);
  return {};
}

Error FileLocks::explain_conflict() {
  const Result<bool> can_read = disk_.try_lock(kUseLock, PinMode::kShared);
  const bool has_writer = !can_read.ok() || !*can_read;
  if (const std::optional<ProcessId> writer =
          has_writer ? FileLease::holder(disk_) : std::nullopt) {
    return FileLease::in_use_by(*writer);
  }
  const std::optional<uint64_t> lock = find(kFirstProcessLock, kProcessLocks);
  const std::string user = lock >= kFirstProcessLock
                               ? fmt::format("process {}", *lock - kFirstProcessLock)
                               : "another process";
  return {EBUSY, fmt::format("the volume is in use: {} {}", user,
                             has_writer ? "is writing to it"
                                        : "is reading it, and a writer needs it alone")};
}

Status FileLocks::join_writer() {
  const Duration start = environment_.uptime();
  // One epoch may be in its commit while the next is open.
  std::optional<uint64_t> newest = find(kFirstEpochLock, kFirstProcessLock - kFirstEpochLock);
  if (newest && find(*newest + 1)) ++*newest;

  for (lacks_pin_ = true;; TRY(pause_for(environment_, kLockPollGap))) {
    remind_writer();
    if (!find(kUseLock)) return {};
    const Duration waited = environment_.uptime() - start;
    const bool is_closing = !find(kStayLock);
    const bool is_committed =
        disk_.is_shared() ? waited > kUsualCommitTime : !newest || !find(*newest);
    if (is_committed && !is_closing && !lacks_pin_) return {};
    if (waited > (is_closing ? kClosingTime : kNoticeTime)) return {};
  }
}

void FileLocks::remind_writer() {
  if (lacks_pin_) lacks_pin_ = pin(kPresentPin, PinMode::kShared).code() == EBUSY;
}

Status FileLocks::pin(uint64_t snapshot, PinMode mode) {
  return TRY(disk_.try_lock(kFirstPinLock + snapshot, mode)) ? Status() : Error(EBUSY);
}

void FileLocks::set_pending(uint64_t epoch, bool is_pending) {
  if (disk_.is_shared()) return;
  (void)disk_.try_lock(kFirstEpochLock + epoch, is_pending ? PinMode::kShared : PinMode::kNone);
}

void FileLocks::begin_closing() { (void)disk_.try_lock(kStayLock, PinMode::kNone); }

std::optional<uint64_t> FileLocks::find(uint64_t first, uint64_t count) {
  const Result<std::optional<uint64_t>> found = disk_.find_lock(first, count);
  return found.ok() ? *found : std::nullopt;
}

}  // namespace bigdir
