#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/linux_compat.h"

// The library's whole runtime. It runs inside libc's system calls, so it can use nothing of libc.
namespace bigdir::preload {

struct Call {
  long number;  // And then the result.
  std::array<long, 6> args;

  int fd(size_t index) const { return static_cast<int>(args[index]); }
  template <class T = char>
  T* pointer(size_t index) const {
    return reinterpret_cast<T*>(args[index]);
  }
};

// The result of a call that the library has made itself, or nothing if the kernel is to make it.
using Outcome = std::optional<long>;

// In entry.S.
#pragma GCC visibility push(hidden)
extern "C" {
void bigdir_enter();
long bigdir_syscall(const Call* call);
bool bigdir_copy(void* to, const void* from, size_t bytes);
long bigdir_copy_string(char* to, const char* from, size_t limit);
extern const char bigdir_copy_failed[], bigdir_copy_string_failed[];
extern const char* bigdir_gadget;
}
#pragma GCC visibility pop

// A system call. It returns minus the errno.
template <class... Args>
long sys(long number, Args... args) {
  const Call call{number, {(long)args...}};  // NOLINT(google-readability-casting): of any type.
  return bigdir_syscall(&call);
}

// For the program's memory. False if the kernel would give EFAULT.
template <class T>
bool load(T& to, const void* from) {
  return bigdir_copy(&to, from, sizeof to);
}
template <class T>
bool store(void* to, const T& from) {
  return bigdir_copy(to, &from, sizeof from);
}

// Zeroed memory that costs nothing until it is touched. Null if there is none.
template <class T>
T* map_memory(size_t count = 1) {
  const long address = sys(SYS_mmap, nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return address < 0 ? nullptr : reinterpret_cast<T*>(address);
}

// Which file, in which mount.
struct Identity {
  uint64_t mount = 0;  // Zero if the file cannot be reached.
  uint64_t ino = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
  bool is_mount_root = false;

  // This asks a FUSE server nothing, unless `flags` say so.
  static Identity of(int dir, const char* path, int flags = AT_STATX_DONT_SYNC) {
    struct statx status;
    if (sys(SYS_statx, dir, path, flags | AT_EMPTY_PATH | AT_NO_AUTOMOUNT, STATX_INO | STATX_MNT_ID,
            &status) != 0) {
      return {};
    }
    return {status.stx_mnt_id, status.stx_ino, status.stx_dev_major, status.stx_dev_minor,
            (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
  }
  friend bool operator==(const Identity&, const Identity&) = default;
};

// As substr, which would need the C++ runtime in order to throw.
constexpr std::string_view after(std::string_view text, size_t count) {
  return {text.data() + count, text.size() - count};
}

}  // namespace bigdir::preload
