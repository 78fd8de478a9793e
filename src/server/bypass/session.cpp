#include "server/bypass/session.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/prefetch.h"
#include "base/relax_core.h"
#include "base/thread.h"

namespace bigdir::bypass {
namespace {

// How late a close, or the death of a client, may be noticed.
constexpr timespec kLongestSleep{0, 100'000'000};
// A client that has nothing open connects again when it needs to.
constexpr int kIdleSleeps = 20;
// Reading the clock takes longer than a request takes to arrive.
constexpr int kPollsPerClockRead = 64;
// For how long a client that keeps quiet about a change of its rights or its mounts can gain by
// that.
constexpr std::chrono::milliseconds kAuditGap{10};

void wake(std::atomic<uint32_t>& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

}  // namespace

Session::Session(Mount& mount, std::unique_ptr<Peer> peer, Peer::Memory channel)
    : mount_(mount), peer_(std::move(peer)), channel_(std::move(channel)) {
  channel_->epoch = 1;
}

Session::~Session() {
  stop();
  if (thread_.joinable()) thread_.join();
}

void Session::start(std::function<void()> on_end) {
  thread_ = start_thread("bigdir-bypass", [this, on_end = std::move(on_end)] {
    serve();
    channel_->has_ended = 1;
    raise_epoch();
    wake(channel_->answered);
    collect_counts();
    on_end();
  });
}

void Session::stop() {
  is_stopping_ = true;
  wake(channel_->requested);
}

void Session::serve() {
  const InterruptScope scope([this] {
    const bool gives_up = is_over() || channel_->is_interrupted != 0 || peer_->has_ended();
    return gives_up ? Error(Error::kInterrupted) : Status();
  });
  Executor executor(mount_, peer_->caller(), *this, *channel_);
  Duration next_audit = Environment::system().uptime() + kAuditGap;
  for (uint32_t answered = 0;;) {
    now_ = Environment::system().uptime();
    if (!poll_for_request(executor, answered) && !await_request(executor, answered)) return;
    // These are in the client's cache, and their misses can overlap.
    prefetch_line(&channel_->request.times);
    prefetch_line(channel_->data.data());
    answered = channel_->requested;
    if (is_over()) return;
    if (now_ > next_audit) {
      if (!peer_->has_same_rights()) return;
      executor.recheck_mounts();
      next_audit = now_ + kAuditGap;
    }
    executor.serve();
    channel_->answered = answered;
    if (channel_->client_sleeps != 0) wake(channel_->answered);
  }
}

bool Session::poll_for_request(Executor& executor, uint32_t answered) {
  const Duration allowance = spinner_.allowance(now_);
  const uint32_t may_poll = allowance > Duration::zero() ? 1 : 0;
  if (std::exchange(may_poll_, may_poll) != may_poll) channel_->may_poll = may_poll;
  if (may_poll == 0) return false;
  for (const Duration end = now_ + allowance; now_ < end; now_ = Environment::system().uptime()) {
    for (int polls = 0; polls < kPollsPerClockRead; ++polls, relax_core()) {
      if (channel_->requested != answered) return spinner_.found_request(), true;
      executor.take_closed();
    }
  }
  spinner_.found_nothing();
  return false;
}

bool Session::await_request(Executor& executor, uint32_t answered) {
  channel_->server_sleeps = 1;
  for (int idle_sleeps = 0; channel_->requested == answered;) {
    if (is_over() || idle_sleeps == kIdleSleeps) return false;
    if (::syscall(SYS_futex, &channel_->requested, FUTEX_WAIT, answered, &kLongestSleep) == 0 ||
        errno != ETIMEDOUT) {
      continue;
    }
    if (peer_->has_ended()) return false;
    executor.take_closed();
    if (!executor.has_open_files()) ++idle_sleeps;
  }
  channel_->server_sleeps = 0;
  now_ = Environment::system().uptime();
  return true;
}

void Session::collect_counts() {
  const auto growth = [](uint64_t now, std::atomic<uint64_t>& counted) {
    return now - counted.exchange(now);
  };
  mount_.calls.add(static_cast<int64_t>(growth(channel_->local_calls, counted_calls_)));
  for (size_t i = 0; i < kFallbackNames.size(); ++i) {
    mount_.fallbacks[i] += growth(channel_->fallbacks[i], counted_fallbacks_[i]);
  }
}

Result<Peer::Directory> Session::directory_at(int fd) {
  return peer_->directory_at(fd, mount_.device);
}

std::optional<std::vector<MountEntry>> Session::new_mount_table() {
  return peer_->new_mount_table();
}

}  // namespace bigdir::bypass
