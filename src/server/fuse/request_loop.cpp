#include "server/fuse/request_loop.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <thread>

#include "base/log.h"
#include "server/fuse/spinner.h"

namespace bigdir::fuse {
namespace {

constexpr int kSpareThreadLifeMs = 5000;

int change_watch(int set, int operation, int fd, uint32_t events) {
  epoll_event event{.events = events};
  return ::epoll_ctl(set, operation, fd, &event);
}

}  // namespace

RequestLoop::RequestLoop(int device, Handler handler)
    : device_(device),
      handler_(std::move(handler)),
      oversubscribed_(oversubscription_probe()),
      ended_(::eventfd(0, EFD_CLOEXEC)),
      standby_set_(::epoll_create1(EPOLL_CLOEXEC)) {}

Result<std::unique_ptr<RequestLoop>> RequestLoop::start(int device, Handler handler) {
  std::unique_ptr<RequestLoop> loop(new RequestLoop(device, std::move(handler)));
  const int set = loop->standby_set_.get();
  if (set < 0 || !loop->ended_.valid() || ::fcntl(device, F_SETFL, O_NONBLOCK) != 0 ||
      change_watch(set, EPOLL_CTL_ADD, loop->ended_fd(), EPOLLIN) != 0 ||
      change_watch(set, EPOLL_CTL_ADD, device, EPOLLIN | EPOLLONESHOT) != 0) {
    return Error::from_errno("cannot wait for requests");
  }
  const Lock lock(loop->mutex_);
  if (!loop->add_standby()) return Error(EAGAIN, "cannot start a thread");
  return loop;
}

RequestLoop::~RequestLoop() {
  end();
  const Lock lock(mutex_);
  while (threads_ > 0) thread_exited_.wait(mutex_);
}

void RequestLoop::blocking_begins() {
  const Lock lock(mutex_);
  if (--running_ > 0) return;
  // If no thread can be started or no watch added, requests wait for the first handler to finish.
  if (standbys_ == 0) add_standby();
  watch_device();
}

void RequestLoop::blocking_ends() {
  const Lock lock(mutex_);
  if (running_++ == 0) ignore_device();
}

void RequestLoop::work() {
  ::pthread_setname_np(::pthread_self(), kThreadName);
  BlockingObserver::current = this;
  Spinner spinner(oversubscribed_);
  while (stand_by() && lead(spinner)) {
  }
  Buffer::trim_pool();
  const Lock lock(mutex_);
  --threads_;
  thread_exited_.notify_all();
}

bool RequestLoop::stand_by() {
  int limit_ms = kSpareThreadLifeMs;
  while (true) {
    epoll_event event{};
    const int events = TEMP_FAILURE_RETRY(::epoll_wait(standby_set_.get(), &event, 1, limit_ms));
    const Lock lock(mutex_);
    if (events == 0 && standbys_ == 1) {
      limit_ms = -1;
      continue;
    }
    --standbys_;
    if (events == 0) return false;
    ++running_;
    return true;
  }
}

bool RequestLoop::lead(Spinner& spinner) {
  while (!has_ended_) {
    Buffer request(kRequestBufferBytes);
    if (const size_t size = await_request(request.bytes(), spinner)) {
      request.shrink(size);
      handler_(std::move(request));
    }
    if (running_ > 1 && step_down()) return true;
  }
  return false;
}

size_t RequestLoop::await_request(std::span<char> buffer, Spinner& spinner) {
  Environment& clock = Environment::system();
  const Duration start = clock.uptime();
  if (const Duration allowance = spinner.allowance(start); allowance > Duration()) {
    do {
      if (const size_t size = read_request(buffer)) return spinner.found_request(), size;
      if (running_ > 1) return 0;
    } while (clock.uptime() - start < allowance);
    spinner.found_nothing();
  }
  std::array<pollfd, 2> waits{{{device_, POLLIN}, {ended_fd(), POLLIN}}};
  ::poll(waits.data(), waits.size(), -1);
  return read_request(buffer);
}

size_t RequestLoop::read_request(std::span<char> buffer) {
  const ssize_t size = ::read(device_, buffer.data(), buffer.size());
  if (size > 0) return size;
  // ENOENT: the request was interrupted while we read it.
  if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOENT)) return 0;
  if (size < 0 && errno != ENODEV && errno != ECONNABORTED && !has_ended_) {
    log_line(Error::from_errno("cannot read requests").message());
  }
  end();
  return 0;
}

bool RequestLoop::step_down() {
  const Lock lock(mutex_);
  if (running_ == 1) return false;
  --running_;
  ++standbys_;
  return true;
}

bool RequestLoop::add_standby() {
  try {
    std::thread(&RequestLoop::work, this).detach();
  } catch (const std::system_error&) {
    return false;
  }
  ++threads_;
  ++standbys_;
  return true;
}

void RequestLoop::watch_device() {
  const int operation = is_device_in_set_ ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (change_watch(standby_set_.get(), operation, device_, EPOLLIN | EPOLLONESHOT) == 0)
    is_device_in_set_ = true;
}

// A watch for no events would not do: FUSE names none, so each request would still wake a standby.
void RequestLoop::ignore_device() {
  if (std::exchange(is_device_in_set_, false))
    change_watch(standby_set_.get(), EPOLL_CTL_DEL, device_, 0);
}

void RequestLoop::end() {
  if (!has_ended_.exchange(true)) ::eventfd_write(ended_fd(), 1);
}

}  // namespace bigdir::fuse
