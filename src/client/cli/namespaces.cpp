#include "client/cli/namespaces.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "base/unique_fd.h"

namespace bigdir::cli {
namespace {

using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

Result<Capabilities> get_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  Capabilities sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return Error::from_errno("capget");
  return sets;
}

Status set_capabilities(const Capabilities& sets) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  if (::syscall(SYS_capset, &header, sets.data()) != 0) return Error::from_errno("capset");
  return {};
}

std::string text_or_empty(const std::string& path) {
  Result<std::string> text = read_text_file(path);
  return text.ok() ? text.take() : "";
}

std::string mount_namespace_of(const std::string& process) {
  std::error_code ignored;
  return std::filesystem::read_symlink(process + "/ns/mnt", ignored);
}

Status write_setting(const char* path, std::string_view text) {
  const UniqueFd file(::open(path, O_WRONLY | O_CLOEXEC));
  if (file.valid() && ::write(file.get(), text.data(), text.size()) >= 0) return {};
  return Error::from_errno(path);
}

Status stop_outward_propagation() {
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0) return {};
  return Error::from_errno("cannot keep mounts from reaching the host");
}

Status enter_user_namespace() {
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  Capabilities sets = TRY(get_capabilities());
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return Error::from_errno("unshare");
  TRY(write_setting("/proc/self/setgroups", "deny"));
  TRY(write_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", user)));
  TRY(write_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", group)));
  // With all capabilities, a server would override the modes of the user's own files.
  sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].permitted |= CAP_TO_MASK(CAP_SYS_ADMIN);
  sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective |= CAP_TO_MASK(CAP_SYS_ADMIN);
  TRY(set_capabilities(sets));
  return stop_outward_propagation();
}

std::string_view why_no_user_namespace(int code) {
  if (code == ENOSPC)
    return "the sysctl user.max_user_namespaces or max_mnt_namespaces allows no more";
  if (code == EINVAL) return "this kernel has none";
  if (text_or_empty("/proc/sys/kernel/unprivileged_userns_clone") == "0\n") {
    return "the sysctl kernel.unprivileged_userns_clone forbids it";
  }
  if (text_or_empty("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1\n") {
    return "the sysctl kernel.apparmor_restrict_unprivileged_userns forbids it";
  }
  return "a container, a chroot or a security policy forbids it";
}

}  // namespace

Result<Namespaces> enter_mount_namespace() {
  if (::unshare(CLONE_NEWNS) == 0) {
    TRY(stop_outward_propagation());
    return Namespaces::kMount;
  }
  if (errno != EPERM) return Error::from_errno("cannot make a mount namespace");
  const Status entered = enter_user_namespace();
  if (entered.ok()) return Namespaces::kMountAndUser;
  return Error(entered.code(),
               fmt::format("--mount needs root or a user namespace, and {} ({})",
                           why_no_user_namespace(entered.code()), entered.error().message()));
}

Status drop_capabilities() {
  TRY(set_capabilities({}));
  if (::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) != 0) return Error::from_errno("prctl");
  return {};
}

NamespaceWatch::NamespaceWatch()
    : namespace_(mount_namespace_of("/proc/self")),
      command_line_(text_or_empty("/proc/self/cmdline")) {}

bool NamespaceWatch::has_others() {
  if (!last_found_.empty() && is_other(last_found_)) return true;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    if (!is_other(entry->path())) continue;
    last_found_ = entry->path();
    return true;
  }
  return false;
}

bool NamespaceWatch::is_other(const std::string& process) const {
  return mount_namespace_of(process) == namespace_ &&
         text_or_empty(process + "/cmdline") != command_line_;
}

}  // namespace bigdir::cli
