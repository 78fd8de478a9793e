#pragma once

#include "base/mutex.h"
#include "base/sharded_counter.h"

namespace bigdir {

// A reader-writer lock whose readers write no memory in common, so that they scale with the cores.
// A waiting writer keeps new readers out, so a thread must not take it twice.
//
// A reader counts itself and then looks for a writer; a writer announces itself and then counts the
// readers. Both use sequentially consistent operations, so at least one sees the other.
class BIGDIR_LOCKING(capability("mutex")) SharedMutex {
 public:
  void lock() BIGDIR_LOCKING(acquire_capability(), no_thread_safety_analysis) {
    writers_.lock();
    has_writer_ = true;
    if (readers_.sum() != 0) await_readers();
  }
  // Fails if it has readers, and holds up none of them for long.
  bool try_lock() BIGDIR_LOCKING(try_acquire_capability(true), no_thread_safety_analysis);
  void unlock() BIGDIR_LOCKING(release_capability(), no_thread_safety_analysis) {
    has_writer_.store(false, std::memory_order_release);
    writers_.unlock();
  }

  void lock_shared() BIGDIR_LOCKING(acquire_shared_capability()) {
    readers_.add(1);
    if (has_writer_) await_writer();
  }
  void unlock_shared() BIGDIR_LOCKING(release_shared_capability()) {
    readers_.add(-1);
    if (has_writer_) wake_writer();
  }

  // These tell the checker what it cannot see, inside a callback.
  void assume_held() const BIGDIR_LOCKING(assert_capability(this)) {}
  void assume_shared() const BIGDIR_LOCKING(assert_shared_capability(this)) {}

 private:
  void await_readers();
  void await_writer();
  void wake_writer();

  ShardedCounter readers_;
  std::atomic<bool> has_writer_ = false;
  Mutex writers_;  // Readers who meet a writer queue here too.
  Mutex sleep_mutex_;
  Condition reader_left_;
};

class BIGDIR_LOCKING(scoped_lockable) SharedLock {
 public:
  explicit SharedLock(SharedMutex& mutex) BIGDIR_LOCKING(acquire_shared_capability(mutex))
      : mutex_(mutex) {
    mutex_.lock_shared();
  }
  ~SharedLock() BIGDIR_LOCKING(release_capability()) { mutex_.unlock_shared(); }
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;

 private:
  SharedMutex& mutex_;
};

}  // namespace bigdir
