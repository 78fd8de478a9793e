#include "engine/backend/file/change_watch.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>

namespace bigdir {

bool is_on_shared_filesystem(int fd) {
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr uint32_t kBcachefs = 0xca451a4e;
  constexpr uint32_t kExfat = 0x2011bab0;
  constexpr auto kLocal = std::to_array<uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
       RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, MSDOS_SUPER_MAGIC, kZfs, kBcachefs, kExfat});
  struct statfs status{};
  return ::fstatfs(fd, &status) != 0 ||
         std::ranges::find(kLocal, static_cast<uint32_t>(status.f_type)) == kLocal.end();
}

ChangeWatch::ChangeWatch(int file) : file_(file), cancelled_(::eventfd(0, EFD_CLOEXEC)) {}

void ChangeWatch::wait() {
  if (!events_.valid()) {
    // Closing a watch takes milliseconds, so a short-lived user does without.
    if (++calls_ != 2 || !cancelled_.valid()) return;
    UniqueFd events(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    const std::string path = fmt::format("/proc/self/fd/{}", file_);
    if (::inotify_add_watch(events.get(), path.c_str(), IN_MODIFY | IN_ATTRIB) >= 0)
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
