#include "server/mountpoint.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <array>

#include "base/text.h"
#include "server/control/client.h"
#include "server/fuse/stderr_capture.h"

namespace bigdir::server {
namespace {

Status check_device() {
  if (::access("/dev/fuse", R_OK | W_OK) == 0) return {};
  const Error error = Error::from_errno("no access to FUSE: /dev/fuse");
  const char* advice = error.code() == ENOENT
                           ? "run 'modprobe fuse', or pass the device to this container"
                           : "it should have mode 0666";
  return Error(error.code(), fmt::format("{} ({})", error.message(), advice));
}

Status check_passed(int descriptor) {
  constexpr unsigned kMiscMajor = 10;
  constexpr unsigned kFuseMinor = 229;
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return Error(errno);
  if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(kMiscMajor, kFuseMinor)) return {};
  return Error(EINVAL, "not a descriptor of /dev/fuse");
}

Error busy() { return {EBUSY, "busy: a program still has a file or its directory in it"}; }

Status unmount_with_helper(const std::string& mountpoint, IfBusy if_busy) {
  fuse::StderrCapture capture;
  const std::array<const char*, 5> words{"fusermount3", if_busy == IfBusy::kDetach ? "-uz" : "-u",
                                         "--", mountpoint.c_str(), nullptr};
  pid_t helper = 0;
  if (const int code = ::posix_spawnp(&helper, words[0], nullptr, nullptr,
                                      const_cast<char* const*>(words.data()), environ)) {
    return Error(code).within("cannot run fusermount3");
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(helper, &status, 0)) == helper && status == 0) return {};
  const std::string reason = capture.take("fusermount3 failed");
  return reason.ends_with(Error(EBUSY).message()) ? busy() : Error(EPERM, reason);
}

}  // namespace

std::optional<int> passed_descriptor(std::string_view mountpoint) {
  constexpr std::string_view kPrefix = "/dev/fd/";
  if (!mountpoint.starts_with(kPrefix)) return std::nullopt;
  return parse_number<int>(mountpoint.substr(kPrefix.size()));
}

std::string device_of_passed(int descriptor) {
  constexpr unsigned kMinorBits = 20;  // The kernel's own encoding, not that of dev_t.
  const Result<uint64_t> number =
      read_proc_field(fmt::format("/proc/self/fdinfo/{}", descriptor), "fuse_connection");
  if (!number.ok()) return "";
  return fmt::format("{}:{}", *number >> kMinorBits, *number % (1U << kMinorBits));
}

bool is_bigdir(const MountEntry& mount) {
  return mount.type == kMountType || (mount.type == "fuse" && ControlClient::connect(mount).ok());
}

Result<std::string> check_mountpoint(const std::string& path) {
  if (const std::optional<int> descriptor = passed_descriptor(path)) {
    const Status usable = check_passed(*descriptor);
    return usable.ok() ? Result<std::string>(path) : usable.error().within(path);
  }
  const MountedPath place = TRY(find_mount(path));
  if (place.is_mountpoint() && place.mount.type.starts_with("fuse") && is_dead(place.path)) {
    const char* remedy = place.mount.type == kMountType ? "bigdir umount" : "fusermount3 -u";
    return Error(ENOTCONN, fmt::format("{}: a dead mount is in the way; remove it with '{} {}'",
                                       path, remedy, path));
  }
  if (place.is_mountpoint() && place.mount.type == kMountType) {
    return Error(EBUSY, fmt::format("{}: {} is already mounted there", path, place.mount.source));
  }
  struct stat status{};
  if (::stat(place.path.c_str(), &status) != 0) return Error::from_errno(path);
  if (!S_ISDIR(status.st_mode)) return Error(ENOTDIR).within(path);
  TRY(check_device());
  return place.path;
}

Result<MountedPath> find_bigdir_mount(const std::string& path) {
  MountedPath place = TRY(find_mount(path));
  if (!is_bigdir(place.mount)) return Error(EINVAL, path + ": not a bigdir mount");
  return place;
}

Result<MountedPath> find_bigdir_mountpoint(const std::string& path) {
  MountedPath place = TRY(find_bigdir_mount(path));
  if (place.is_mountpoint()) return place;
  return Error(EINVAL, path + ": not a mountpoint, but inside " + place.mount.mountpoint);
}

bool is_dead(const std::string& mountpoint) {
  // Unlike stat, this is never answered from the kernel's cache.
  struct statfs usage{};
  return ::statfs(mountpoint.c_str(), &usage) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

Status unmount(const std::string& mountpoint, IfBusy if_busy) {
  const int flags = UMOUNT_NOFOLLOW | (if_busy == IfBusy::kDetach ? MNT_DETACH : 0);
  if (::umount2(mountpoint.c_str(), flags) == 0) return {};
  if (errno == EPERM) return unmount_with_helper(mountpoint, if_busy);
  return errno == EBUSY ? busy() : Error(errno);
}

}  // namespace bigdir::server
