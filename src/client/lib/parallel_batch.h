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

// Works through the items of a batch on the calling thread, which is fastest while they are in
// memory. When that has to wait for the storage, it starts helpers, more of them the longer it
// waited. They leave when they no longer wait, and no thread outlives the batch.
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

  // One thread's part in the batch.
  class Share final : private BlockingObserver {
   public:
    // Nothing when it is time to return.
    std::optional<Range> take();

   private:
    friend ParallelBatch;
    Share(ParallelBatch& batch, bool is_helper);
    ~Share() override { current = outer_; }
    void blocking_begins() override;
    void blocking_ends() override;

    ParallelBatch& batch_;
    const bool is_helper_;
    BlockingObserver* const outer_;
    size_t quick_items_ = 0;  // Taken since the last long wait.
    Duration wait_start_{};
    std::optional<long> sleeps_;
  };

  // Does the items that the Share gives it, up to the first that fails.
  using Work = absl::FunctionRef<std::optional<Failure>(Share&)>;

  // A range has at most `longest_range` items, which wait one after another if they must.
  ParallelBatch(size_t items, size_t longest_range, Work work)
      : items_(items), longest_range_(longest_range), work_(work) {}
  ~ParallelBatch();

  // Returns the failure of the lowest item that has one, up to when a wait is given up.
  std::optional<Failure> run();

 private:
  static constexpr size_t kMaxHelpers = 63;

  void take_part(bool is_helper);
  void note(Failure failure);
  void add_helpers(size_t wanted);

  const size_t items_;
  const size_t longest_range_;
  const Work work_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> has_given_up_ = false;  // Ends the waits of every thread.
  Mutex mutex_;
  std::optional<Failure> failure_ GUARDED_BY(mutex_);
  ThreadPool helpers_{"bigdir-batch", kMaxHelpers};  // Last, since they use the others.
};

}  // namespace bigdir
