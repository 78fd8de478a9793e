#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/unique_fd.h"
#include "server/fuse/request.h"

namespace bigdir::fuse {
namespace {

// Bounds the time spent on a caller with many open files.
constexpr int kMaxDescriptorsRead = 64;

bool may_be_synchronous(int fdinfo_directory, const char* descriptor) {
  const UniqueFd info(::openat(fdinfo_directory, descriptor, O_RDONLY | O_CLOEXEC));
  if (!info.valid()) return errno != ENOENT;  // Another thread has closed it.
  std::array<char, 64> text{};
  unsigned flags = 0;
  return ::read(info.get(), text.data(), text.size() - 1) <= 0 ||
         std::sscanf(text.data(), "pos: %*s flags: %o", &flags) != 1 || (flags & O_DSYNC) != 0;
}

}  // namespace

bool Request::in_group(gid_t group) const {
  if (caller().gid == group) return true;
  std::vector<gid_t> groups(NGROUPS_MAX);
  groups.resize(
      std::clamp(fuse_req_getgroups(request_, NGROUPS_MAX, groups.data()), 0, NGROUPS_MAX));
  return std::ranges::find(groups, group) != groups.end();
}

bool Request::has_capability(int capability) const {
  // It is outside the server's PID namespace.
  if (thread() == 0) return caller().uid == 0;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, thread()};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  std::error_code unknown;
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0 &&
         std::filesystem::equivalent("/proc/self/ns/user",
                                     fmt::format("/proc/{}/ns/user", thread()), unknown);
}

bool Request::may_have_synchronous_file() const {
  const std::string path = fmt::format("/proc/{}/fdinfo", thread());
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(::opendir(path.c_str()), ::closedir);
  if (descriptors == nullptr) return true;
  for (int seen = 0; seen < kMaxDescriptorsRead; ++seen) {
    const dirent* entry = ::readdir(descriptors.get());
    if (entry == nullptr) return false;
    if (entry->d_name[0] != '.' && may_be_synchronous(::dirfd(descriptors.get()), entry->d_name)) {
      break;
    }
  }
  return true;
}

}  // namespace bigdir::fuse
