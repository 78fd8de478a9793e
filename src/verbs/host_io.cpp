#include "verbs/host_io.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

namespace bigdir::verbs {

Status write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
      continue;
    }
    pollfd writable{.fd = fd, .events = POLLOUT};
    if (errno != EAGAIN || ::poll(&writable, 1, -1) < 0) return Error(errno);
  }
  return {};
}

std::string path_at(int dir, std::string_view name) {
  return fmt::format("/proc/self/fd/{}/{}", dir, name);
}

}  // namespace bigdir::verbs
