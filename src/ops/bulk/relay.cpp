#include "ops/bulk/relay.h"

#include <array>
#include <thread>

#include "base/interrupt.h"
#include "base/mutex.h"

namespace bigdir::ops {
namespace {

// A ring of batches between two threads. They swap strings, so no memory is allocated or copied.
class BatchQueue {
 public:
  Status push(std::string& batch) {
    const Lock lock(mutex_);
    while (pushed_ - popped_ == ring_.size() && failure_.ok()) changed_.wait(mutex_);
    TRY(failure_);
    batch.swap(ring_[pushed_++ % ring_.size()]);
    changed_.notify_all();
    return {};
  }

  // False once it is closed and empty. An interrupt of this thread is passed on to the producer.
  bool pop(std::string& batch) {
    const Lock lock(mutex_);
    while (true) {
      if (interrupt_.ok()) interrupt_ = check_interrupt();
      if (pushed_ != popped_ || closed_) break;
      changed_.wait_for(mutex_, kInterruptPollGap);
    }
    if (pushed_ == popped_) return false;
    batch.swap(ring_[popped_++ % ring_.size()]);
    // A producer that had to wait is woken for several batches, not for each.
    if (pushed_ - popped_ <= ring_.size() / 2) changed_.notify_all();
    return true;
  }

  void close(const Status& outcome) {
    const Lock lock(mutex_);
    closed_ = true;
    if (failure_.ok()) failure_ = outcome;
    changed_.notify_all();
  }

  // Fails once the producer should stop.
  Status check_cancelled() {
    const Lock lock(mutex_);
    return failure_.ok() ? interrupt_ : failure_;
  }

 private:
  Mutex mutex_;
  Condition changed_;
  std::array<std::string, 8> ring_ GUARDED_BY(mutex_);
  uint64_t pushed_ GUARDED_BY(mutex_) = 0;
  uint64_t popped_ GUARDED_BY(mutex_) = 0;
  bool closed_ GUARDED_BY(mutex_) = false;
  Status failure_ GUARDED_BY(mutex_);
  Status interrupt_ GUARDED_BY(mutex_);
};

}  // namespace

Status relay(absl::FunctionRef<Status(MemberSink&)> produce,
             absl::FunctionRef<Status(std::string_view batch)> consume) {
  BatchQueue queue;
  Status produced;
  std::thread producer([&] {
    const InterruptScope scope([&] { return queue.check_cancelled(); });
    BatchWriter writer([&](std::string& batch) { return queue.push(batch); });
    produced = produce(writer);
    (void)writer.flush();  // It can only repeat the consumer's error.
    queue.close({});
  });
  Status consumed;
  for (std::string batch; consumed.ok() && queue.pop(batch);) consumed = consume(batch);
  queue.close(consumed);
  producer.join();
  return consumed.ok() ? produced : consumed;
}

}  // namespace bigdir::ops
