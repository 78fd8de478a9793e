#include "server/fuse/dispatcher.h"

#include <unistd.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"
#include "server/fuse/signals.h"

namespace bigdir::fuse {
namespace {

// Anything but data: the longest rename fits.
constexpr size_t kMaxUnspilledBytes = 640;

// One system call can make several requests, and those after a cancelled one get no grace.
constexpr Duration kOneCall = std::chrono::seconds(1);

// How long a request goes on after a signal. A program that handles the signal may not be ready for
// EINTR, and so gets it only from a call that is more than a little slow.
std::optional<Duration> grace_after(Urgency urgency, bool hears_caught_signals) {
  if (urgency == Urgency::kFatal) return Duration::zero();
  if (urgency == Urgency::kNone || !hears_caught_signals) return std::nullopt;
  return std::chrono::milliseconds(urgency == Urgency::kAskedToEnd ? 500 : 5000);
}

uint32_t dirty_bytes_of(const Buffer& request) {
  if (header_of(request).opcode != FUSE_WRITE) return 0;
  const fuse_write_in write = body_of<fuse_write_in>(request);
  return (write.write_flags & FUSE_WRITE_CACHE) != 0 ? write.size : 0;
}

}  // namespace

thread_local Dispatcher::Serving Dispatcher::serving_{};

Dispatcher::Dispatcher(int device, uint64_t memory_bytes, SpillFile& spill_file,
                       DirtyPages& dirty_pages, Handler handler)
    : device_(device),
      spill_file_(spill_file),
      dirty_pages_(dirty_pages),
      handler_(std::move(handler)) {
  for (size_t lane = 0; lane < kLanes; ++lane) {
    lanes_[lane].room = width_of(static_cast<Lane>(lane), memory_bytes);
  }
  signal_watcher_.start("bigdir-signals", [this] { return watch_signals(); });
}

void Dispatcher::dispatch(Buffer request) {
  const fuse_in_header header = header_of(request);
  if (header.opcode == FUSE_INTERRUPT) return note_signal(request);
  Call call{.header = header,
            .lane = lane_of(request),
            .dirty_bytes = dirty_bytes_of(request),
            .request = std::move(request)};
  // It may be a page fault, which would end in SIGBUS.
  call.hears_caught_signals = header.opcode != FUSE_READ;
  if (!begin_or_queue(call)) return;

  const InterruptScope scope([&] { return check_wanted(call); });
  serving_ = {this, &call};
  serve(call);
  while (advance(call)) {
    if (const Status wanted = check_wanted(call); wanted.ok() || call.dirty_bytes > 0) {
      serve(call);
    } else {
      refuse(call.header.unique, wanted.code());
    }
  }
  serving_ = {};
}

bool Dispatcher::begin(Call& call) {
  LaneState& lane = lanes_[raw(call.lane)];
  if (lane.room == 0) return false;
  --lane.room;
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
  std::list<Call>& queue = lanes_[raw(call.lane)].queue;
  const auto at = queue.insert(queue.end(), std::move(call));
  queued_.emplace(at->header.unique, at);
}

// This is no BlockingScope: each further reader of the device would hold one more large buffer.
void Dispatcher::spill(Call& call) {
  if (call.request.bytes().size() <= kMaxUnspilledBytes) return;
  const Result<SpillFile::Slot> slot = spill_file_.put(call.request.bytes());
  if (slot.ok()) {
    call.spilled = *slot;
    call.request = {};
    return;
  }
  std::call_once(told_of_spill_failure_, [&] {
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
      return refuse(call.header.unique, EIO);
    }
    call.request = request.take();
  }
  handler_(call.request.bytes());
}

bool Dispatcher::advance(Call& call) {
  const Lock lock(mutex_);
  LaneState& lane = lanes_[raw(call.lane)];
  if (std::exchange(call.postponed, false)) enqueue(call);
  if (lane.queue.empty()) {
    ++lane.room;
    std::erase(served_, &call);
    return false;
  }
  call = std::move(lane.queue.front());
  lane.queue.pop_front();
  queued_.erase(call.header.unique);
  return true;
}

Status Dispatcher::check_wanted(const Call& call) const {
  const Lock lock(mutex_);
  if (call.cancelled) return Error(Error::kInterrupted);
  if (patience_ == Patience::kForAll) return {};
  if (patience_ == Patience::kForDirtyPages && call.dirty_bytes > 0) return {};
  return Error(ENOTCONN, "it is being unmounted");
}

void Dispatcher::set_patience(Patience patience) {
  const Lock lock(mutex_);
  patience_ = patience;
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

bool Dispatcher::is_abandoned() {
  const Lock lock(serving_.dispatcher->mutex_);
  return serving_.call->signalled_at || serving_.dispatcher->patience_ != Patience::kForAll;
}

bool Dispatcher::holds_up_others() {
  const Lock lock(serving_.dispatcher->mutex_);
  return !serving_.dispatcher->lanes_[raw(serving_.call->lane)].queue.empty();
}

void Dispatcher::postpone() { serving_.call->postponed = true; }

void Dispatcher::ignore_caught_signals() {
  const Lock lock(serving_.dispatcher->mutex_);
  serving_.call->hears_caught_signals = false;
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
  // It has been answered, or another thread has only just read it. Then the kernel asks again.
  refuse(header_of(interrupt).unique, EAGAIN);
}

// The kernel tells of a caller's first signal only, and not which it is. So this keeps looking.
NextTurn Dispatcher::watch_signals() {
  const Duration now = Environment::system().uptime();
  absl::erase_if(cancelled_at_, [&](const auto& entry) { return now - entry.second > kOneCall; });
  const Lock lock(mutex_);
  for (const uint64_t unique : std::exchange(signalled_, {})) {
    const Call* call = find(unique);
    if (call == nullptr) continue;
    const auto thread = static_cast<pid_t>(call->header.pid);
    const Duration waited = std::max(now - *call->signalled_at, Duration::zero());
    const bool hears_caught_signals = call->hears_caught_signals;
    mutex_.unlock();
    const std::optional<Duration> grace = grace_after(urgency_for(thread), hears_caught_signals);
    const bool is_over = grace && (waited >= *grace || cancelled_at_.contains(thread));
    if (is_over) cancel(unique);
    if (is_over && thread != 0) cancelled_at_[thread] = now;
    mutex_.lock();
    if (!is_over) signalled_.push_back(unique);
  }
  return signalled_.empty() ? NextTurn() : kInterruptPollGap;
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
    lanes_[raw(call->lane)].queue.erase(call);
    queued_.erase(queued);
  }
  refuse(unique, EINTR);
  if (spilled) (void)spill_file_.take(*spilled);
}

void Dispatcher::refuse(uint64_t unique, int code) const {
  const fuse_out_header reply{.len = sizeof reply, .error = -code, .unique = unique};
  [[maybe_unused]] const ssize_t written = ::write(device_, &reply, sizeof reply);
}

}  // namespace bigdir::fuse
