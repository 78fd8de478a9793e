#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/mutex.h"
#include "engine/segment/block.h"

namespace bigdir {

// A node that has only one good copy.
struct WeakNode {
  Key owner;
  Pointer pointer;
};

// Those that readers have met, until the writer mends them. Any thread may call.
class WeakNodes {
 public:
  // `wake` is called for each new one.
  void watch(std::function<void()> wake) {
    const Lock lock(mutex_);
    wake_ = std::move(wake);
  }

  void add(const WeakNode& node) {
    constexpr size_t kMaxWaiting = 1024;
    const Lock lock(mutex_);
    if (nodes_.size() == kMaxWaiting ||
        std::ranges::count(nodes_, node.pointer, &WeakNode::pointer) > 0) {
      return;
    }
    nodes_.push_back(node);
    if (wake_) wake_();
  }

  std::vector<WeakNode> take() {
    const Lock lock(mutex_);
    return std::exchange(nodes_, {});
  }

 private:
  Mutex mutex_;
  std::function<void()> wake_ GUARDED_BY(mutex_);
  std::vector<WeakNode> nodes_ GUARDED_BY(mutex_);
};

}  // namespace bigdir
