#include "client/lib/this_process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace bigdir {
namespace {

uint64_t effective_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return 0;
  return uint64_t{sets[1].effective} << 32 | sets[0].effective;
}

// The fallback without /proc. The temporary mask is strict, in case another thread creates a file.
uint32_t swap_umask_and_back() {
  const mode_t mask = ::umask(S_IRWXG | S_IRWXO);
  ::umask(mask);
  return mask;
}

}  // namespace

ThisProcess::ThisProcess(std::optional<uint32_t> fixed_umask)
    : status_(fixed_umask ? -1 : ::open("/proc/self/status", O_RDONLY | O_CLOEXEC)) {
  const std::optional<uint32_t> known = fixed_umask ? fixed_umask : read_umask();
  first_umask_ = known ? *known : swap_umask_and_back();
}

Caller ThisProcess::caller() const {
  return Caller::checked(::geteuid(), ::getegid(), read_umask().value_or(first_umask_))
      .counting_lookups(false);
}

// umask(2) is quicker, but cannot read the mask without changing it under the other threads.
std::optional<uint32_t> ThisProcess::read_umask() const {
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
  if ((attr.mode & kSetIdBits) == 0) return attr.mode;
  // The file's group is the only one that matters.
  const Caller process{.gid = ::group_member(attr.gid) != 0 ? attr.gid : ::getegid(),
                       .capabilities = effective_capabilities()};
  return process.mode_after_write(attr);
}

Status drop_privileges(Filesystem& fs, Ino file) {
  const Attr attr = TRY(fs.get_attr(file));
  if (const uint32_t mode = mode_after_write(attr); mode != attr.mode) {
    TRY(fs.set_attr(Caller::checked(), file, {.mode = mode}));
  }
  return drop_capabilities(fs, file);
}

Status drop_capabilities(Filesystem& fs, Ino file) {
  const Status removed = fs.remove_xattr(Caller::checked(), file, kCapabilityXattr);
  return removed.code() == ENODATA ? Status() : removed;
}

}  // namespace bigdir
