#include "client/preload/fallback.h"

#include <linux/close_range.h>

#include <algorithm>

#include "client/preload/plan/syscall_table.h"
#include "client/preload/routes.h"
#include "client/preload/spares.h"
#include "client/preload/state_lock.h"

namespace bigdir::preload {
namespace {

std::array<char, PATH_MAX> path_buffer;

// /proc and /dev have names for descriptors, and a program may have opened any part of those.
bool may_name_descriptor(const char* program_path) {
  if (program_path == nullptr) return false;
  const long length = bigdir_copy_string(path_buffer.data(), program_path, PATH_MAX);
  const std::string_view path(path_buffer.data(), std::max(length, 0L));
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return path.starts_with("/proc/") || has("/dev/std") || has("fd/") || has("fdinfo") ||
         path.ends_with("fd") || (length > 0 && path.find_first_not_of("0123456789") == path.npos);
}

bool is_absolute(const char* program_path) {
  char first = '\0';
  return program_path != nullptr && load(first, program_path) && first == '/';
}

long realize_for_call(int fd) {
  File* file = file_at(fd);
  if (file != nullptr && file->is_connected()) file->connection->count_fallback(Fallback::kCall);
  return realize(fd);
}

// A lock goes when any descriptor of its file is closed, which must then be the kernel's to see.
bool is_lock(const Call& call) {
  const int command = call.fd(1);
  return call.number == SYS_fcntl && (command == F_SETLK || command == F_SETLKW);
}

Outcome realize_arguments(const Call& call) {
  Signature signature = signature_of(call.number);
  if (call.number == SYS_mmap && (call.args[3] & MAP_ANONYMOUS) != 0) return std::nullopt;
  if (call.number == SYS_ioctl && _IOC_TYPE(call.args[1]) != 'T') signature.is_known = false;
  bool is_needed =
      !signature.is_known || is_lock(call) || (signature.paths | signature.at_paths) != 0;
  for (size_t i = 0; i < call.args.size(); ++i) {
    is_needed |= (signature.descriptors >> i & 1) != 0 && is_placeholder(call.fd(i));
  }
  if (!is_needed) return std::nullopt;

  const StateLock lock;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const auto has = [&](uint8_t bits) { return (bits >> i & 1) != 0; };
    long result = 0;
    if (has(signature.descriptors)) result = realize_for_call(call.fd(i));
    if (has(signature.at_paths) && !is_absolute(call.pointer(i))) result = realize(call.fd(i - 1));
    if (result < 0) return result;
    if (has(signature.paths | signature.at_paths) && may_name_descriptor(call.pointer(i))) {
      realize_all();
    }
  }
  if (!signature.is_known || is_lock(call)) realize_all();
  return std::nullopt;
}

void forget_number(int fd) {
  if (base_of(fd) == Base::kHasRoute) forget_routes_from(fd);
  forget_descriptor(fd);
}

// It makes no descriptor, names just one, and leaves the directories that are held open.
bool cannot_meet_spares(const Call& call) {
  const long number = call.number;
  return (number == SYS_read || number == SYS_write || number == SYS_pread64 ||
          number == SYS_pwrite64 || number == SYS_lseek) &&
         !is_spare(call.fd(0));
}

Outcome close_range(const Call& call) {
  const StateLock lock;
  note_closed(0);
  if (call.args[2] != 0) realize_all();
  const long result = bigdir_syscall(&call);
  if (result != 0 || (call.args[2] & CLOSE_RANGE_CLOEXEC) != 0) return result;
  forget_routes();
  forget_descriptors(call.args[0], call.args[1]);
  return result;
}

}  // namespace

Outcome prepare_for_kernel(const Call& call) {
  note_kernel_call();
  if (has_spares() && !cannot_meet_spares(call)) (StateLock(), close_spares());
  if (has_placeholders()) {
    if (const Outcome failed = realize_arguments(call)) return failed;
  }
  const auto is_known = [](int fd) { return is_placeholder(fd) || base_of(fd) != Base::kUnknown; };
  switch (call.number) {
    case SYS_close:
      note_closed(call.fd(0));
      if (is_known(call.fd(0))) (StateLock(), forget_number(call.fd(0)));
      return std::nullopt;
    case SYS_close_range:
      return close_range(call);
    case SYS_dup2:
    case SYS_dup3: {
      if (!is_known(call.fd(1))) return std::nullopt;
      const StateLock lock;
      const long result = bigdir_syscall(&call);
      if (result >= 0) forget_number(call.fd(1));
      return result;
    }
    case SYS_chdir:
    case SYS_fchdir: {
      const StateLock lock;
      forget_routes_from(AT_FDCWD);
      return bigdir_syscall(&call);
    }
    default:
      return std::nullopt;
  }
}

void leave_bypass(Leave how) {
  const StateLock lock;
  if (how == Leave::kForGood) stop_finding_routes();
  close_spares();
  realize_all();
  forget_descriptors(0, kMaxDescriptors);
  forget_routes();
  Connection::close_all();
}

}  // namespace bigdir::preload
