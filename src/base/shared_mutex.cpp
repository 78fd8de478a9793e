#include "base/shared_mutex.h"

namespace bigdir {

bool SharedMutex::try_lock() {
  if (!writers_.try_lock()) return false;
  has_writer_ = true;
  if (readers_.sum() == 0) return true;
  unlock();
  return false;
}

void SharedMutex::await_readers() {
  if (spin_until([this] { return readers_.sum() == 0; })) return;
  const Lock lock(sleep_mutex_);
  while (readers_.sum() != 0) reader_left_.wait(sleep_mutex_);
}

void SharedMutex::await_writer() {
  readers_.add(-1);
  wake_writer();
  const Lock lock(writers_);
  readers_.add(1);
}

void SharedMutex::wake_writer() {
  const Lock lock(sleep_mutex_);
  reader_left_.notify_one();
}

}  // namespace bigdir
