#include "client/lib/identity.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace bigdir {
namespace {

bool may_keep_set_id() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_FSETID)].effective & CAP_TO_MASK(CAP_FSETID)) != 0;
}

// The only way without /proc. A file that another thread makes meanwhile is at least not exposed.
uint32_t swap_umask_and_back() {
  const mode_t mask = ::umask(S_IRWXG | S_IRWXO);
  ::umask(mask);
  return mask;
}

}  // namespace

Identity::Identity(std::optional<uint32_t> fixed_umask)
    : status_(fixed_umask ? -1 : ::open("/proc/self/status", O_RDONLY | O_CLOEXEC)) {
  const std::optional<uint32_t> known = fixed_umask ? fixed_umask : read_umask();
  first_umask_ = known ? *known : swap_umask_and_back();
}

Caller Identity::now() const {
  return {.uid = ::geteuid(), .gid = ::getegid(), .umask = read_umask().value_or(first_umask_)};
}

// umask(2) is quicker, but cannot read the mask without changing it under the other threads.
std::optional<uint32_t> Identity::read_umask() const {
  constexpr std::string_view kLabel = "\nUmask:";
  std::array<char, 256> start{};  // It is the second line.
  if (!status_.valid() || ::pread(status_.get(), start.data(), start.size() - 1, 0) <= 0) {
    return std::nullopt;
  }
  const char* line = std::strstr(start.data(), kLabel.data());
  if (line == nullptr) return std::nullopt;
  return std::strtoul(line + kLabel.size(), nullptr, 8);
}

uint32_t mode_after_write(const Attr& attr) {
  if ((attr.mode & (S_ISUID | S_ISGID)) == 0 || may_keep_set_id()) return attr.mode;
  const bool keeps_set_gid =
      (attr.mode & S_IXGRP) == 0 && (attr.gid == ::getegid() || ::group_member(attr.gid) != 0);
  return attr.mode & ~(keeps_set_gid ? S_ISUID : S_ISUID | S_ISGID);
}

Status drop_privileges(Filesystem& fs, Ino file) {
  const Attr attr = TRY(fs.get_attr(file));
  if (const uint32_t mode = mode_after_write(attr); mode != attr.mode) {
    TRY(fs.set_attr(file, {.mode = mode}));
  }
  const Status removed = fs.remove_xattr(file, kCapabilityXattr);
  return removed.code() == ENODATA ? Status() : removed;
}

}  // namespace bigdir
