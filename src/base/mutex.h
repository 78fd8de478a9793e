#pragma once

#include <absl/base/thread_annotations.h>
#include <absl/functional/function_ref.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

// The standard mutex, with the annotations that let clang check who holds it.
#ifdef __clang__
#define BIGDIR_LOCKING(...) __attribute__((__VA_ARGS__))
#else
#define BIGDIR_LOCKING(...)
#endif
#undef GUARDED_BY  // Older releases of Abseil define it too.
#define GUARDED_BY(mutex) BIGDIR_LOCKING(guarded_by(mutex))
#define REQUIRES(...) BIGDIR_LOCKING(requires_capability(__VA_ARGS__))
#define REQUIRES_SHARED(...) BIGDIR_LOCKING(requires_shared_capability(__VA_ARGS__))
#define EXCLUDES(...) BIGDIR_LOCKING(locks_excluded(__VA_ARGS__))

namespace bigdir {

// Most locks are held for a microsecond or two. To sleep costs more than that, for the waiter and
// for the holder who must wake it. So a waiter first polls `is_done`. False if that was in vain.
bool spin_until(absl::FunctionRef<bool()> is_done);

class BIGDIR_LOCKING(capability("mutex")) Mutex {
 public:
  void lock() BIGDIR_LOCKING(acquire_capability()) {
    if (!mutex_.try_lock()) lock_contended();
  }
  void unlock() BIGDIR_LOCKING(release_capability()) { mutex_.unlock(); }
  bool try_lock() BIGDIR_LOCKING(try_acquire_capability(true)) { return mutex_.try_lock(); }
  // Tells the checker what it cannot see, inside a callback.
  void assume_held() const BIGDIR_LOCKING(assert_capability(this)) {}

 private:
  friend class Condition;
  void lock_contended();

  std::mutex mutex_;
};

template <class Lockable>
class BIGDIR_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Lockable& mutex) BIGDIR_LOCKING(acquire_capability(mutex)) : mutex_(mutex) {
    mutex_.lock();
  }
  Lock(Lockable& mutex, std::adopt_lock_t /*tag*/) REQUIRES(mutex) : mutex_(mutex) {}
  ~Lock() BIGDIR_LOCKING(release_capability()) { mutex_.unlock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Lockable& mutex_;
};

// Waits may end early for no reason: call them in a loop.
class Condition {
 public:
  void wait(Mutex& mutex) REQUIRES(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    condition_.wait(lock);
    lock.release();
  }

  // False if the time ran out.
  bool wait_for(Mutex& mutex, std::chrono::nanoseconds limit) REQUIRES(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    const std::cv_status status = condition_.wait_for(lock, limit);
    lock.release();
    return status == std::cv_status::no_timeout;
  }

  void notify_one() { condition_.notify_one(); }
  void notify_all() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace bigdir
