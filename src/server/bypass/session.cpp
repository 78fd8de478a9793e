#include "server/bypass/session.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/prefetch.h"
#include "base/relax_core.h"
#include "base/thread.h"
#include "server/bypass/sign_of_life.h"

namespace bigdir::bypass {
namespace {

// How late a post, a close, or the death of a client, may be noticed.
constexpr timespec kLongestSleep{0, 100'000'000};
// A client that has nothing open connects again when it needs to.
constexpr int kIdleSleeps = 20;
// Reading the clock takes longer than a request takes to arrive.
constexpr int kPollsPerClockRead = 64;
// For how long a client that keeps quiet about a change of its rights or its mounts can gain by
// that.
constexpr std::chrono::milliseconds kAuditGap{10};

// Looking for an idle core costs as much as a request.
constexpr uint32_t kRequestsPerLook = 16;

// Two threads that take turns are one load to the scheduler, so it may leave them on one core.
void leave_core(int core) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (::sched_setaffinity(0, sizeof others, &others) == 0) {
    ::sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

void wake(std::atomic<uint32_t>& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

}  // namespace

Session::Session(Mount& mount, std::unique_ptr<Peer> peer, Peer::Memory channel)
    : mount_(mount), peer_(std::move(peer)), channel_(std::move(channel)) {
  channel_->epoch = 1;
  channel_->server_core = announced_core_;
}

Session::~Session() {
  stop();
  if (thread_.joinable()) thread_.join();
}

void Session::start(std::function<void()> on_end) {
  thread_ = start_thread("bigdir-bypass", [this, on_end = std::move(on_end)] {
    const SignOfLife alive(channel_->server_thread);
    serve();
    channel_->has_ended = 1;
    ++channel_->epoch;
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
  const InterruptScope scope([this]() -> Status {
    if (is_stopping_) return Error(ENOTCONN, "it is being unmounted");
    const bool gives_up = is_over() || channel_->is_interrupted != 0 || peer_->has_ended();
    return gives_up ? Error(Error::kInterrupted) : Status();
  });
  Executor executor(mount_, peer_->caller(), *this, *channel_);
  next_audit_ = Environment::system().uptime() + kAuditGap;
  while ((has_work(executor) || poll_for_work(executor) || await_work(executor)) && !is_over()) {
    if (const uint32_t requested = channel_->requested; requested == answered_) {
      executor.catch_up();
    } else if (!answer(executor, requested)) {
      return;
    }
    now_ = Environment::system().uptime();
  }
}

bool Session::answer(Executor& executor, uint32_t requested) {
  if (now_ > next_audit_) {
    if (!peer_->has_same_rights()) return false;
    executor.recheck_mounts();
    next_audit_ = now_ + kAuditGap;
  }
  if (requested % kRequestsPerLook == 0 && shares_core() && fuse::has_idle_core()) {
    leave_core(::sched_getcpu());
  }
  executor.serve();
  announce_core();
  channel_->answered = answered_ = requested;
  if (channel_->client_sleeps != 0) wake(channel_->answered);
  executor.read_ahead();
  return true;
}

bool Session::shares_core() const {
  return channel_->client_core == static_cast<uint32_t>(::sched_getcpu());
}

void Session::announce_core() {
  const uint32_t core = may_poll_ ? ::sched_getcpu() : Channel::kNoCoreToSpare;
  if (std::exchange(announced_core_, core) != core) channel_->server_core = core;
}

bool Session::poll_for_work(const Executor& executor) {
  // The client could not run meanwhile.
  if (shares_core()) return false;
  const Duration allowance = spinner_.allowance(now_);
  may_poll_ = allowance > Duration::zero();
  if (!may_poll_) return false;
  for (const Duration end = now_ + allowance; now_ < end; now_ = Environment::system().uptime()) {
    for (int polls = 0; polls < kPollsPerClockRead; ++polls, relax_core()) {
      // The rest of a request then arrives together with its number, and not after it.
      prefetch_line(&channel_->request.times);
      prefetch_line(channel_->data.data());
      if (has_work(executor)) return spinner_.found_request(), true;
    }
  }
  spinner_.found_nothing();
  return false;
}

bool Session::await_work(Executor& executor) {
  channel_->server_sleeps = 1;
  for (int idle_sleeps = 0; !has_work(executor);) {
    if (is_over() || idle_sleeps == kIdleSleeps) return false;
    if (::syscall(SYS_futex, &channel_->requested, FUTEX_WAIT, answered_, &kLongestSleep) == 0 ||
        errno != ETIMEDOUT) {
      continue;
    }
    if (peer_->has_ended()) return false;
    mount_.write_behind.end(*channel_);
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
  Peer::Directory found = TRY(peer_->directory_at(fd, mount_.device));
  // The kernel gives its root this number until it has asked for the attributes.
  if (found.ino == kRootIno) found.ino = mount_.root;
  return found;
}

std::optional<std::vector<MountEntry>> Session::new_mount_table() {
  return peer_->new_mount_table();
}

}  // namespace bigdir::bypass
