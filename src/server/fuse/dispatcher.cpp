#include "server/fuse/dispatcher.h"

#include <unistd.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"
#include "server/fuse/signals.h"

namespace bigdir::fuse {
namespace {

// Only requests that carry data are spilled. The longest of the others is a rename.
constexpr size_t kMaxUnspilledBytes = 640;
static_assert(sizeof(fuse_in_header) + sizeof(fuse_rename2_in) + 2 * (kMaxNameBytes + 1) <=
              kMaxUnspilledBytes);

// One system call can make several requests. For this long after one is cancelled, others from the
// same thread get no grace period.
constexpr Duration kSystemCallSpan = std::chrono::seconds(1);

// How long a request may continue after a signal. A program that catches the signal may not expect
// EINTR from file I/O, so only a slow call returns it.
std::optional<Duration> grace_after(PendingSignal signal, bool allows_eintr) {
  if (signal == PendingSignal::kFatal) return Duration::zero();
  if (signal == PendingSignal::kNone || !allows_eintr) return std::nullopt;
  return std::chrono::milliseconds(signal == PendingSignal::kCaughtTermination ? 500 : 5000);
}

uint32_t dirty_bytes_of(const Buffer& request) {
  if (header_of(request).opcode != FUSE_WRITE) return 0;
  const fuse_write_in write = body_of<fuse_write_in>(request);
  return (write.write_flags & FUSE_WRITE_CACHE) != 0 ? write.size : 0;
}

}  // namespace

thread_local Dispatcher::Serving Dispatcher::serving_{};

Dispatcher::Dispatcher(int device, uint64_t memory_bytes, SpillFile& spill_file,
                       KernelDirtyPages& dirty_pages, Handler handler)
    : device_(device),
      spill_file_(spill_file),
      dirty_pages_(dirty_pages),
      handler_(std::move(handler)) {
  for (size_t i = 0; i < kRequestClasses; ++i) {
    classes_[i].free_slots = concurrency_limit(static_cast<RequestClass>(i), memory_bytes);
  }
  signal_watcher_.start("bigdir-signals", [this] { return watch_signals(); });
}

void Dispatcher::dispatch(Buffer request) {
  const fuse_in_header header = header_of(request);
  if (header.opcode == FUSE_INTERRUPT) return note_signal(request);
  Call call{.header = header,
            .request_class = class_of(request),
            .dirty_bytes = dirty_bytes_of(request),
            .request = std::move(request)};
  // A READ may serve a page fault, where an error becomes SIGBUS.
  call.allows_eintr = header.opcode != FUSE_READ;
  if (!begin_or_queue(call)) return;

  const InterruptScope scope([&] { return check_cancelled(call); });
  serving_ = {this, &call};
  serve(call);
  while (advance(call)) {
    if (const Status wanted = check_cancelled(call); wanted.ok() || call.dirty_bytes > 0) {
      serve(call);
    } else {
      reply_error(call.header.unique, wanted.code());
    }
  }
  serving_ = {};
}

bool Dispatcher::begin(Call& call) {
  ClassState& state = classes_[raw(call.request_class)];
  if (state.free_slots == 0) return false;
  --state.free_slots;
  served_.push_back(&call);
  return true;
}

bool Dispatcher::begin_or_queue(Call& call) {
  {
    const Lock lock(mutex_);
    if (begin(call)) return true;
  }
  spill(call);
  const Lock lock(mutex_);
  if (begin(call)) return true;
  enqueue(call);
  return false;
}

void Dispatcher::enqueue(Call& call) {
  std::list<Call>& queue = classes_[raw(call.request_class)].queue;
  const auto at = queue.insert(queue.end(), std::move(call));
  queued_.emplace(at->header.unique, at);
}

// Not a BlockingScope, because each further reader of the device would hold one more large buffer.
void Dispatcher::spill(Call& call) {
  if (call.request.bytes().size() <= kMaxUnspilledBytes) return;
  const Result<SpillFile::Slot> slot = spill_file_.put(call.request.bytes());
  if (slot.ok()) {
    call.spilled = *slot;
    call.request = {};
    return;
  }
  std::call_once(spill_failure_logged_, [&] {
    log_line(slot.error().within("no temporary file, so queued writes exceed memory=").message());
  });
}

void Dispatcher::serve(Call& call) {
  if (call.spilled) {
    Result<Buffer> request = spill_file_.take(*std::exchange(call.spilled, std::nullopt));
    if (!request.ok()) {
      const Error error = request.error().within("cannot read a queued request back");
      log_line(error.message());
      if (call.dirty_bytes > 0) dirty_pages_.note_loss(call.dirty_bytes, error);
      return reply_error(call.header.unique, EIO);
    }
    call.request = request.take();
  }
  handler_(call.request.bytes());
}

bool Dispatcher::advance(Call& call) {
  const Lock lock(mutex_);
  ClassState& state = classes_[raw(call.request_class)];
  if (std::exchange(call.requeued, false)) enqueue(call);
  if (state.queue.empty()) {
    ++state.free_slots;
    std::erase(served_, &call);
    return false;
  }
  call = std::move(state.queue.front());
  state.queue.pop_front();
  queued_.erase(call.header.unique);
  return true;
}

Status Dispatcher::check_cancelled(const Call& call) const {
  const Lock lock(mutex_);
  if (call.cancelled) return Error(Error::kInterrupted);
  if (wait_policy_ == WaitPolicy::kAll) return {};
  if (wait_policy_ == WaitPolicy::kOnlyDirtyPages && call.dirty_bytes > 0) return {};
  return Error(ENOTCONN, "it is being unmounted");
}

void Dispatcher::set_wait_policy(WaitPolicy policy) {
  const Lock lock(mutex_);
  wait_policy_ = policy;
}

bool Dispatcher::has_pages_for(Ino ino) const {
  const auto is_one = [&](const Call* call) {
    return call->dirty_bytes > 0 && call->header.nodeid == raw(ino);
  };
  const Lock lock(mutex_);
  return std::ranges::any_of(served_, is_one) ||
         std::ranges::any_of(queued_, [&](const auto& entry) { return is_one(&*entry.second); });
}

void Dispatcher::report(Stats& stats) const {
  const Lock lock(mutex_);
  stats["server.served_requests"] = served_.size();
  stats["server.queued_requests"] = queued_.size();
}

bool Dispatcher::is_interrupted() {
  const Lock lock(serving_.dispatcher->mutex_);
  return serving_.call->signalled_at || serving_.dispatcher->wait_policy_ != WaitPolicy::kAll;
}

bool Dispatcher::has_waiters() {
  const Lock lock(serving_.dispatcher->mutex_);
  return !serving_.dispatcher->classes_[raw(serving_.call->request_class)].queue.empty();
}

void Dispatcher::requeue() { serving_.call->requeued = true; }

void Dispatcher::ignore_caught_signals() {
  const Lock lock(serving_.dispatcher->mutex_);
  serving_.call->allows_eintr = false;
}

Dispatcher::Call* Dispatcher::find(uint64_t unique) {
  if (const auto queued = queued_.find(unique); queued != queued_.end()) return &*queued->second;
  const auto served =
      std::ranges::find(served_, unique, [](const Call* call) { return call->header.unique; });
  return served == served_.end() ? nullptr : *served;
}

void Dispatcher::note_signal(const Buffer& interrupt) {
  const uint64_t unique = body_of<fuse_interrupt_in>(interrupt).unique;
  {
    const Lock lock(mutex_);
    if (Call* call = find(unique)) {
      call->signalled_at = Environment::system().uptime();
      signalled_.push_back(unique);
      return signal_watcher_.wake();
    }
  }
  // It has been answered, or another thread has only just read it. On EAGAIN the kernel resends.
  reply_error(header_of(interrupt).unique, EAGAIN);
}

// The kernel reports only a caller's first signal, and not which it is. So this polls /proc.
NextRun Dispatcher::watch_signals() {
  const Duration now = Environment::system().uptime();
  absl::erase_if(cancelled_at_,
                 [&](const auto& entry) { return now - entry.second > kSystemCallSpan; });
  const Lock lock(mutex_);
  for (const uint64_t unique : std::exchange(signalled_, {})) {
    const Call* call = find(unique);
    if (call == nullptr) continue;
    const auto thread = static_cast<pid_t>(call->header.pid);
    const Duration waited = std::max(now - *call->signalled_at, Duration::zero());
    const bool allows_eintr = call->allows_eintr;
    mutex_.unlock();
    const std::optional<Duration> grace = grace_after(pending_signal_of(thread), allows_eintr);
    const bool is_over = grace && (waited >= *grace || cancelled_at_.contains(thread));
    if (is_over) cancel(unique);
    if (is_over && thread != 0) cancelled_at_[thread] = now;
    mutex_.lock();
    if (!is_over) signalled_.push_back(unique);
  }
  return signalled_.empty() ? NextRun() : kInterruptPollGap;
}

void Dispatcher::cancel(uint64_t unique) {
  std::optional<SpillFile::Slot> spilled;
  {
    const Lock lock(mutex_);
    const auto queued = queued_.find(unique);
    if (queued == queued_.end()) {
      if (Call* call = find(unique)) call->cancelled = true;
      return;
    }
    const auto call = queued->second;
    spilled = call->spilled;
    classes_[raw(call->request_class)].queue.erase(call);
    queued_.erase(queued);
  }
  reply_error(unique, EINTR);
  if (spilled) (void)spill_file_.take(*spilled);
}

void Dispatcher::reply_error(uint64_t unique, int code) const {
  const fuse_out_header reply{.len = sizeof reply, .error = -code, .unique = unique};
  [[maybe_unused]] const ssize_t written = ::write(device_, &reply, sizeof reply);
}

}  // namespace bigdir::fuse
