#include "server/bypass/session.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/thread.h"
#include "server/fuse/spinner.h"

namespace bigdir::bypass {
namespace {

// How late a close, or the death of a client, may be noticed.
constexpr timespec kLongestSleep{0, 100'000'000};
// A client that has nothing open connects again when it needs to.
constexpr int kIdleSleeps = 20;
// For how long a client that keeps quiet about a change of its rights or its mounts can gain by
// that.
constexpr std::chrono::milliseconds kAuditGap{10};

void wake(std::atomic<uint32_t>& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

// Whether `is_done` turned true while there was a core to spare for asking.
bool poll_briefly(fuse::Spinner& spinner, Channel& channel, absl::FunctionRef<bool()> is_done) {
  Environment& clock = Environment::system();
  const Duration start = clock.uptime();
  const Duration allowance = spinner.allowance(start);
  const uint32_t may_poll = allowance > Duration::zero() ? 1 : 0;
  if (channel.may_poll != may_poll) channel.may_poll = may_poll;
  if (may_poll == 0) return false;
  do {
    if (spin_until(is_done)) return spinner.found_request(), true;
  } while (clock.uptime() - start < allowance);
  spinner.found_nothing();
  return false;
}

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
  fuse::Spinner spinner(fuse::oversubscription_probe());
  Duration next_audit = Environment::system().uptime() + kAuditGap;
  for (uint32_t answered = 0;;) {
    const auto has_request = [&] {
      // A close comes between requests, so there is time for it now.
      executor.take_closed();
      return channel_->requested != answered;
    };
    if (!poll_briefly(spinner, *channel_, has_request) && !await_request(executor, answered))
      return;
    answered = channel_->requested;
    if (is_over()) return;
    if (const Duration now = Environment::system().uptime(); now > next_audit) {
      if (!peer_->has_same_rights()) return;
      executor.recheck_mounts();
      next_audit = now + kAuditGap;
    }
    executor.serve();
    channel_->answered = answered;
    if (channel_->client_sleeps != 0) wake(channel_->answered);
  }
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
