#include "engine/backend/file/change_watch.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <array>

namespace bigdir {

ChangeWatch::ChangeWatch(int file) : file_(file), cancelled_(::eventfd(0, EFD_CLOEXEC)) {}

void ChangeWatch::wait() {
  if (!events_.valid()) {
    // Closing a watch takes milliseconds, so a short-lived user does without.
    if (++calls_ != 2 || !cancelled_.valid()) return;
    UniqueFd events(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    const std::string path = fmt::format("/proc/self/fd/{}", file_);
    if (::inotify_add_watch(events.get(), path.c_str(), IN_MODIFY) >= 0)
      events_ = std::move(events);
    return;
  }
  std::array<pollfd, 2> either{{{events_.get(), POLLIN}, {cancelled_.get(), POLLIN}}};
  ::poll(either.data(), either.size(), -1);
  std::array<char, 4096> discarded;
  (void)!::read(events_.get(), discarded.data(), discarded.size());
}

void ChangeWatch::cancel() { ::eventfd_write(cancelled_.get(), 1); }

}  // namespace bigdir
