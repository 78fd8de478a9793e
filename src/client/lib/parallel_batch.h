#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <optional>

#include "base/blocking.h"
#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"
#include "base/thread_pool.h"

namespace bigdir {

// Processes a batch on the calling thread, which is fastest while its items are cached. When that
// thread blocks on I/O, it starts helper threads in proportion to the latency. A helper exits once
// it stops blocking, and none outlives the batch.
class ParallelBatch {
 public:
  struct Range {
    size_t first;
    size_t count;
  };
  struct Failure {
    size_t item;
    Error error;
  };

  // Hands one thread its next items, and measures how long that thread blocks.
  class Cursor final : private BlockingObserver {
   public:
    // Nothing when the thread should stop.
    std::optional<Range> take();

   private:
    friend ParallelBatch;
    Cursor(ParallelBatch& batch, bool is_helper);
    ~Cursor() override { current = outer_; }
    void blocking_begins() override;
    void blocking_ends() override;

    ParallelBatch& batch_;
    const bool is_helper_;
    BlockingObserver* const outer_;
    size_t quick_items_ = 0;  // Taken since the last long wait.
    Duration wait_start_{};
    std::optional<long> sleeps_;
  };

  // Processes the items that its Cursor gives it, up to the first that fails.
  using Work = absl::FunctionRef<std::optional<Failure>(Cursor&)>;

  // A range has at most `longest_range` items, whose I/O is not overlapped.
  ParallelBatch(size_t items, size_t longest_range, Work work)
      : items_(items), longest_range_(longest_range), work_(work) {}
  ~ParallelBatch();

  // Returns the failure with the lowest index. Any after a timeout or an interrupt are ignored.
  std::optional<Failure> run();

 private:
  static constexpr size_t kMaxHelpers = 63;

  void run_thread(bool is_helper);
  void record_failure(Failure failure);
  void add_helpers(size_t wanted);

  const size_t items_;
  const size_t longest_range_;
  const Work work_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> is_cancelled_ = false;  // Ends the waits of every thread.
  Mutex mutex_;
  std::optional<Failure> failure_ GUARDED_BY(mutex_);
  ThreadPool helpers_{"bigdir-batch", kMaxHelpers};  // Last, since they use the others.
};

}  // namespace bigdir
