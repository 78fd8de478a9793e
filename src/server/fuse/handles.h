#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "base/mutex.h"

namespace bigdir::fuse {

// Owns what the kernel has open, since no RELEASE comes when a connection ends. A handle is the
// object's address. Any thread may call.
template <class T>
class Handles {
 public:
  uint64_t add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<uintptr_t>(object.get());
    const Lock lock(mutex_);
    open_.emplace(handle, std::move(object));
    return handle;
  }

  // Null for handle 0.
  static T* get(uint64_t handle) { return reinterpret_cast<T*>(static_cast<uintptr_t>(handle)); }

  void remove(uint64_t handle) {
    std::shared_ptr<T> object;  // Destroyed after the lock is released: closing may wait.
    const Lock lock(mutex_);
    if (auto node = open_.extract(handle)) object = std::move(node.mapped());
  }

  size_t size() const {
    const Lock lock(mutex_);
    return open_.size();
  }

 private:
  mutable Mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<T>> open_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::fuse
