#include "client/lib/parallel_batch.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/interrupt.h"
#include "client/lib/session.h"

namespace bigdir {
namespace {

// A local SSD answers sooner, and then threads would cost about what they save.
constexpr Duration kLongWait = std::chrono::microseconds(300);
constexpr Duration kCostOfHelper = std::chrono::microseconds(100);
constexpr size_t kQuickItemsBeforeExit = 16;

// This thread's voluntary context switches. Preemption does not count.
long count_sleeps() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

ParallelBatch::Cursor::Cursor(ParallelBatch& batch, bool is_helper)
    : batch_(batch), is_helper_(is_helper), outer_(current) {
  current = this;
}

std::optional<ParallelBatch::Range> ParallelBatch::Cursor::take() {
  if (is_helper_ && quick_items_ >= kQuickItemsBeforeExit) return std::nullopt;
  // Ranges double until the thread blocks.
  const size_t wanted = is_helper_ ? 1 : std::clamp<size_t>(quick_items_, 1, batch_.longest_range_);
  const size_t first = batch_.next_.fetch_add(wanted);
  if (first >= batch_.items_) return std::nullopt;
  quick_items_ += wanted;
  return Range{first, std::min(wanted, batch_.items_ - first)};
}

void ParallelBatch::Cursor::blocking_begins() {
  if (!sleeps_) sleeps_ = count_sleeps();
  wait_start_ = Environment::system().uptime();
}

void ParallelBatch::Cursor::blocking_ends() {
  const Duration waited = Environment::system().uptime() - wait_start_;
  if (waited < kLongWait) return;
  if (const long sleeps = count_sleeps(); std::exchange(sleeps_, sleeps) == sleeps) return;
  quick_items_ = 0;
  if (!is_helper_) batch_.add_helpers(waited / kCostOfHelper);
}

// An exception may leave helpers at work.
ParallelBatch::~ParallelBatch() {
  next_ = items_;
  is_cancelled_ = true;
}

std::optional<ParallelBatch::Failure> ParallelBatch::run() {
  run_thread(/*is_helper=*/false);
  while (!helpers_.wait_until_idle(kInterruptPollGap)) {
    if (const Status wanted = check_interrupt(); !wanted.ok()) record_failure({0, wanted.error()});
  }
  const Lock lock(mutex_);
  return failure_;
}

void ParallelBatch::run_thread(bool is_helper) {
  Cursor cursor(*this, is_helper);
  const InterruptScope scope(
      [this] { return is_cancelled_ ? Error(Error::kInterrupted) : Status(); });
  try {
    if (std::optional<Failure> failure = work_(cursor)) record_failure(std::move(*failure));
  } catch (const std::bad_alloc&) {
    record_failure({0, Error(ENOMEM)});
  }
}

void ParallelBatch::record_failure(Failure failure) {
  next_ = items_;
  const Lock lock(mutex_);
  if (is_cancelled_) return;
  is_cancelled_ = failure.error.gave_up();
  if (!failure_ || failure.item < failure_->item) failure_ = std::move(failure);
}

void ParallelBatch::add_helpers(size_t wanted) {
  const size_t busy = helpers_.unfinished();
  const size_t left = items_ - std::min(items_, next_.load());
  for (size_t count = busy; count < std::min(wanted, busy + left); ++count) {
    if (!helpers_.try_submit([this] { run_thread(/*is_helper=*/true); })) return;
  }
}

}  // namespace bigdir
