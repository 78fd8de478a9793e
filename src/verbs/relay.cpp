#include "verbs/relay.h"

#include <array>
#include <thread>

#include "base/mutex.h"

namespace bigdir::verbs {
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

  // False once it is closed and empty.
  bool pop(std::string& batch) {
    const Lock lock(mutex_);
    while (pushed_ == popped_ && !closed_) changed_.wait(mutex_);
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

 private:
  Mutex mutex_;
  Condition changed_;
  std::array<std::string, 8> ring_ GUARDED_BY(mutex_);
  uint64_t pushed_ GUARDED_BY(mutex_) = 0;
  uint64_t popped_ GUARDED_BY(mutex_) = 0;
  bool closed_ GUARDED_BY(mutex_) = false;
  Status failure_ GUARDED_BY(mutex_);
};

}  // namespace

Status relay(absl::FunctionRef<Status(MemberSink&)> produce,
             absl::FunctionRef<Status(std::string_view batch)> consume) {
  BatchQueue queue;
  Status consumed;
  std::thread consumer([&] {
    for (std::string batch; consumed.ok() && queue.pop(batch);) consumed = consume(batch);
    queue.close(consumed);
  });
  BatchWriter writer([&](std::string& batch) { return queue.push(batch); });
  Status produced = produce(writer);
  (void)writer.flush();  // It can only repeat the consumer's error.
  queue.close({});
  consumer.join();
  return consumed.ok() ? produced : consumed;
}

}  // namespace bigdir::verbs
