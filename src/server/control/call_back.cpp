#include "server/control/call_back.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

#include "base/blocking.h"

namespace bigdir {
namespace {

// It asks nothing of the filesystem, which may hang.
Result<struct statx> cached_status(const UniqueFd& file) {
  struct statx status{};
  if (::statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_UID,
              &status) != 0) {
    return Error(errno);
  }
  return status;
}

// A socket's path is short, so it goes by way of a descriptor.
Result<UniqueFd> socket_at(const UniqueFd& start, std::string_view rest,
                           int (*attach)(int, const sockaddr*, socklen_t)) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}{}", start.get(), rest)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  if (!fd.valid() || attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return Error(errno);
  }
  return fd;
}

struct UnnamedListener {
  UniqueFd socket;
  UniqueFd file;
};

// It listens only once the name is gone, so that no stranger can connect.
Result<UnnamedListener> listen_without_name() {
  std::error_code ignored;
  const UniqueFd dir(::open(std::filesystem::temp_directory_path(ignored).c_str(),
                            O_PATH | O_DIRECTORY | O_CLOEXEC));
  const std::string name = fmt::format("bigdir-{:016x}", Environment::system().random());
  UnnamedListener listener{TRY(socket_at(dir, "/" + name, ::bind))};
  listener.file = UniqueFd(::openat(dir.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (::unlinkat(dir.get(), name.c_str(), 0) != 0 || ::listen(listener.socket.get(), 1) != 0) {
    return Error(errno);
  }
  return listener;
}

}  // namespace

Result<ControlSocket> await_call_back(const MountEntry& mount) {
  // Another mount may cover it.
  const UniqueFd place(::open(mount.mountpoint.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const struct statx status = TRY(cached_status(place));
  if (fmt::format("{}:{}", status.stx_dev_major, status.stx_dev_minor) != mount.device) {
    return Error(EXDEV);
  }
  const UniqueFd dir(::openat(place.get(), ".", O_RDONLY | O_CLOEXEC));
  if (!dir.valid()) return Error(errno);
  const UnnamedListener listener = TRY(listen_without_name());
  const int32_t file = listener.file.get();
  if (::ioctl(dir.get(), kCallBackCommand, &file) != 0) return Error(errno);
  UniqueFd server(::accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!server.valid()) return Error(errno);
  return ControlSocket(std::move(server));
}

Result<ControlSocket> call_back(pid_t thread, uid_t user, std::string_view argument) {
  int32_t number = 0;
  if (argument.size() != sizeof number) return Error(EINVAL);
  std::memcpy(&number, argument.data(), sizeof number);
  const BlockingScope blocking;
  const std::string link = fmt::format("/proc/{}/fd/{}", thread, number);
  const UniqueFd file(::open(link.c_str(), O_PATH | O_CLOEXEC));
  // The server must not lend its rights to reach somebody else's socket.
  const struct statx status = TRY(cached_status(file));
  if (!S_ISSOCK(status.stx_mode) || status.stx_uid != user) return Error(EPERM);
  UniqueFd client = TRY(socket_at(file, "", ::connect));
  if (::fcntl(client.get(), F_SETFL, 0) != 0) return Error(errno);
  return ControlSocket(std::move(client));
}

}  // namespace bigdir
