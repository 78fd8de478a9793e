#include <sys/file.h>

#include "server/fuse/dispatcher.h"
#include "server/fuse/operations.h"
#include "server/fuse/request.h"

namespace bigdir::fuse {
namespace {

RangeLock range_lock_of(const struct flock& lock) {
  const LockType type = lock.l_type == F_RDLCK   ? LockType::kShared
                        : lock.l_type == F_WRLCK ? LockType::kExclusive
                                                 : LockType::kNone;
  return {type, static_cast<uint64_t>(lock.l_start), static_cast<uint64_t>(lock.l_len)};
}

struct flock flock_of(const RangeLock& range) {
  struct flock lock{};
  lock.l_type = range.type == LockType::kShared      ? F_RDLCK
                : range.type == LockType::kExclusive ? F_WRLCK
                                                     : F_UNLCK;
  lock.l_start = static_cast<off_t>(range.start);
  lock.l_len = static_cast<off_t>(range.length);
  return lock;
}

Status take_lock(Request& request, bool wait, absl::FunctionRef<Status(KeepWaiting)> attempt) {
  // Waiters share their slots by time slices. Otherwise a request whose lock is free could stay
  // queued behind requests that wait for its owner.
  constexpr std::chrono::milliseconds kTimeSlice{100};
  Environment& clock = Environment::system();
  const Duration slice_ends = clock.uptime() + kTimeSlice;
  Status outcome = attempt([&] {
    if (!wait || Dispatcher::is_interrupted()) return false;
    return clock.uptime() < slice_ends || !Dispatcher::has_waiters();
  });
  if (!wait || outcome.code() != EAGAIN) return outcome;
  if (Dispatcher::is_interrupted()) return Error(Error::kInterrupted);
  Dispatcher::requeue();
  return request.reply_nothing();
}

Status on_getlk(Request& request, fuse_ino_t /*ino*/, fuse_file_info* info, struct flock* wanted) {
  OpenFile& file = *Handles<OpenFile>::get(info->fh);
  const struct flock conflict =
      flock_of(TRY(file.test_lock(LockOwner{info->lock_owner}, range_lock_of(*wanted))));
  return request.reply(fuse_reply_lock, &conflict);
}

Status on_setlk(Request& request, fuse_ino_t /*ino*/, fuse_file_info* info, struct flock* wanted,
                int wait) {
  OpenFile& file = *Handles<OpenFile>::get(info->fh);
  return take_lock(request, wait != 0, [&](KeepWaiting keep_waiting) {
    return file.lock_range(LockOwner{info->lock_owner}, range_lock_of(*wanted), keep_waiting);
  });
}

Status on_flock(Request& request, fuse_ino_t /*ino*/, fuse_file_info* info, int operation) {
  OpenFile& file = *Handles<OpenFile>::get(info->fh);
  const LockType type = (operation & LOCK_SH) != 0   ? LockType::kShared
                        : (operation & LOCK_EX) != 0 ? LockType::kExclusive
                                                     : LockType::kNone;
  return take_lock(request, (operation & LOCK_NB) == 0,
                   [&](KeepWaiting keep_waiting) { return file.lock_file(type, keep_waiting); });
}

}  // namespace

void add_lock_operations(fuse_lowlevel_ops& operations) {
  operations.getlk = handle<on_getlk>;
  operations.setlk = handle<on_setlk>;
  operations.flock = handle<on_flock>;
}

}  // namespace bigdir::fuse
