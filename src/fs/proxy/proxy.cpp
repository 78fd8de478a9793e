#include "fs/proxy/proxy.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/unique_fd.h"
#include "fs/proxy/proxy_filesystem.h"

namespace bigdir {
namespace {

bool same_inode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// By inode and not by name, to see through symbolic links and bind mounts.
Result<bool> lies_within(const std::string& inner, const std::string& outer) {
  struct stat wanted{};
  if (stat(outer.c_str(), &wanted) != 0) return Error::from_errno(outer);
  UniqueFd at(open(inner.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!at.valid()) return Error::from_errno(inner);
  struct stat below{};
  for (struct stat here{}; fstat(at.get(), &here) == 0 && !same_inode(here, below); below = here) {
    if (same_inode(here, wanted)) return true;
    at = UniqueFd(openat(at.get(), "..", O_PATH | O_DIRECTORY | O_CLOEXEC));
  }
  return false;
}

}  // namespace

Result<std::unique_ptr<Filesystem>> open_proxy(const std::string& directory,
                                               const ProxyOptions& options) {
  static proxy::SourceHook plain;
  return TRY(proxy::ProxyFilesystem::connect(directory, options, plain, Environment::system()));
}

Status check_proxy_mountpoint(const std::string& directory, const std::string& mountpoint) {
  if (TRY(lies_within(mountpoint, directory))) {
    return Error(EINVAL, fmt::format("{} is inside the source {}, which would then contain itself",
                                     mountpoint, directory));
  }
  if (TRY(lies_within(directory, mountpoint))) {
    return Error(EINVAL,
                 fmt::format("a mount on {} would hide its own source {}", mountpoint, directory));
  }
  return {};
}

}  // namespace bigdir
