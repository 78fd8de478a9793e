#pragma once

#include <mutex>
#include <shared_mutex>

#include "fs/filesystem.h"

namespace bigdir::proxy {

// The front end's cache, if one is attached. Any thread may call.
class FrontLink {
 public:
  void attach(FrontCache* front) {
    const std::unique_lock lock(mutex_);
    front_ = front;
  }

  // False if there is none to tell.
  bool tell(absl::FunctionRef<void(FrontCache&)> message) {
    const std::shared_lock lock(mutex_);
    if (front_ != nullptr) message(*front_);
    return front_ != nullptr;
  }

 private:
  std::shared_mutex mutex_;
  FrontCache* front_ = nullptr;
};

}  // namespace bigdir::proxy
