#pragma once

#include <atomic>
#include <thread>

#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// Lets one thread have a store to itself over many transactions. The others wait, until they are
// interrupted.
class Gate {
 public:
  enum class Bars : uint8_t { kNone, kUpdates, kAll };

  // A view that has passed may still be running when the gate closes.
  Status pass_view() {
    return bars_.load(std::memory_order_relaxed) == Bars::kAll ? await(Bars::kAll) : Status();
  }

  template <class Work>
  Status pass_update(Work work) {
    while (++updates_, bars_ != Bars::kNone && !is_keeper()) {
      --updates_;
      TRY(await(Bars::kUpdates));
    }
    Status outcome = work();
    --updates_;
    return outcome;
  }

  // Only one thread at a time may call. It returns once no other is in an update.
  Status close();
  void set(Bars bars);

 private:
  bool is_keeper() const { return keeper_.load() == std::this_thread::get_id(); }
  // Until it bars less than that.
  Status await(Bars bars);

  std::atomic<Bars> bars_ = Bars::kNone;
  std::atomic<int> updates_ = 0;
  std::atomic<std::thread::id> keeper_;
  Mutex mutex_;
  Condition lowered_;
};

}  // namespace bigdir
