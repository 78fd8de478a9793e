#include "server/remount.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

#include "server/control/client.h"

namespace bigdir::server {
namespace {

struct MountFlag {
  std::string_view on;
  std::string_view off;
  unsigned long statvfs_bit;
  unsigned long mount_bit;
};

constexpr MountFlag kMountFlags[] = {
    {"ro", "rw", ST_RDONLY, MS_RDONLY},
    {"nosuid", "suid", ST_NOSUID, MS_NOSUID},
    {"nodev", "dev", ST_NODEV, MS_NODEV},
    {"noexec", "exec", ST_NOEXEC, MS_NOEXEC},
    {"sync", "async", ST_SYNCHRONOUS, MS_SYNCHRONOUS},
    {"noatime", "atime", ST_NOATIME, MS_NOATIME},
};

Result<unsigned long> flags_after(const std::string& mountpoint, const Remount& wanted) {
  struct statvfs present{};
  if (::statvfs(mountpoint.c_str(), &present) != 0) return Error(errno);
  unsigned long flags = 0;
  for (const MountFlag& flag : kMountFlags) {
    bool is_on = (present.f_flag & flag.statvfs_bit) != 0;
    for (const std::string& word : wanted.flags) {
      if (word == flag.on || word == flag.off) is_on = word == flag.on;
    }
    if (is_on) flags |= flag.mount_bit;
  }
  return flags;
}

}  // namespace

Status remount(const MountedPath& place, const Remount& wanted) {
  const ControlClient server = TRY(ControlClient::connect(place.mount));
  const unsigned long flags = TRY(flags_after(place.path, wanted));
  Words command{"may-remount", (flags & MS_RDONLY) != 0 ? "ro" : "rw"};
  command.insert(command.end(), wanted.fixed.begin(), wanted.fixed.end());
  TRY(server.call(command));

  if (::mount(nullptr, place.path.c_str(), nullptr, MS_REMOUNT | flags, nullptr) != 0) {
    if (errno == EPERM) return Error(EPERM, "only root may remount it");
    if (errno == EBUSY) return Error(EBUSY, "busy: a program has a file in it open for writing");
    return Error(errno);
  }
  const Status stored =
      server.call({"remounted", (flags & MS_SYNCHRONOUS) != 0 ? "sync" : "async"});
  return stored.ok() ? stored : stored.error().within("remounted, but not known to be stored");
}

}  // namespace bigdir::server
