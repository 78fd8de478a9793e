#pragma once

#include <functional>
#include <optional>

#include "base/environment.h"

namespace bigdir {

// Lets a cache above a reader that follows a writer keep its answers until there is a new commit.
// One thread at a time.
class Following {
 public:
  // Keeps the reader at its present state. If that is freed under it, it moves, and calls `on_move`
  // with locks held. False, and no hold, while the writer is busy.
  virtual bool hold(std::function<void()> on_move) = 0;
  // Under a hold: how long the state is known to be the newest, or nothing once it is not. That
  // comes about `notice` before the lifetimes of the replies so far end.
  virtual std::optional<Duration> check(Duration notice) = 0;
  virtual void release() = 0;

 protected:
  ~Following() = default;
};

}  // namespace bigdir
