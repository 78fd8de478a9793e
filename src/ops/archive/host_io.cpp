#include "ops/archive/host_io.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <climits>

#include "base/interrupt.h"

namespace bigdir::ops {

HostId HostId::at(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? of(status) : HostId();
}

Status write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    pollfd writable{.fd = fd, .events = POLLOUT};
    Status wanted = check_interrupt();
    if (!wanted.ok() && ::poll(&writable, 1, 0) <= 0) return wanted;
    // A pipe that is writable has room for PIPE_BUF bytes.
    const std::string_view part = wanted.ok() ? bytes : bytes.substr(0, PIPE_BUF);
    const ssize_t count = ::write(fd, part.data(), part.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      ::poll(&writable, 1, kInterruptPollGap.count());
    } else if (errno == EINTR) {
      TRY(check_interrupt());
    } else {
      return Error(errno);
    }
  }
  return {};
}

std::string path_at(int dir, std::string_view name) {
  return fmt::format("/proc/self/fd/{}/{}", dir, name);
}

}  // namespace bigdir::ops
