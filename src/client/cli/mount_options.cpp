#include "client/cli/mount_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "base/machine.h"
#include "base/mount_table.h"
#include "base/text.h"
#include "fs/source/clones.h"

namespace bigdir::cli {
namespace {

// In these lists, a name that ends in "=" or "-" stands for every option that starts with it.

constexpr std::string_view kKernelOptions[] = {
    "suid",  "nosuid",  "dev",     "nodev",    "exec",       "noexec",      "sync",
    "async", "dirsync", "noatime", "context=", "fscontext=", "defcontext=", "rootcontext=",
};

constexpr std::string_view kRemountFlags[] = {
    "ro", "rw", "suid", "nosuid", "dev", "nodev", "exec", "noexec", "sync", "async", "noatime",
};

// These are for mount(8) or systemd, or concern access times, which reads never update here.
constexpr std::string_view kOptionsWithoutEffect[] = {
    "defaults",
    "auto",
    "noauto",
    "nofail",
    "_netdev",
    "user",
    "user=",
    "users",
    "nouser",
    "owner",
    "group",
    "comment=",
    "x-",
    "X-",
    "silent",
    "loud",
    "nomand",
    "iversion",
    "noiversion",
    "atime",
    "diratime",
    "nodiratime",
    "relatime",
    "norelatime",
    "strictatime",
    "nostrictatime",
    "lazytime",
    "nolazytime",
    "default_permissions",
};

bool is_among(std::string_view option, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return name.ends_with('=') || name.ends_with('-') ? option.starts_with(name) : option == name;
  });
}

// The value of NAME=SECONDS.
Result<Duration> seconds_in(std::string_view option, std::string_view name) {
  constexpr double kMostSeconds = 1e9;
  const std::string_view value = option.substr(std::min(name.size() + 1, option.size()));
  const double seconds = parse_number<double>(value).value_or(-1);
  if (seconds >= 0 && seconds <= kMostSeconds) {
    return std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
  }
  return Error(EINVAL,
               fmt::format("option '{}' needs a number of seconds, such as 30 or 0.5", name));
}

// The value of uid= or gid=.
Result<uint32_t> id_in(std::string_view option, std::string_view name, SourceKind kind) {
  if (kind == SourceKind::kDirectory) {
    return Error(EINVAL, fmt::format("option '{}' is refused for a directory, whose own "
                                     "filesystem decides who may do what",
                                     name));
  }
  const auto id = parse_number<uint32_t>(option.substr(std::min(name.size() + 1, option.size())));
  if (id && *id != UINT32_MAX) return *id;
  return Error(EINVAL,
               fmt::format("option '{}' needs a number, such as that of 'id -{}'", name, name[0]));
}

Status apply_mount_option(MountOptions& options, SourceKind kind, const std::string& option) {
  const bool is_directory = kind == SourceKind::kDirectory;
  const std::string name = option.substr(0, option.find('='));
  if (option == "allow_other") {
    if (is_directory) {
      return Error(EINVAL,
                   "option 'allow_other' is refused for a directory: other users would "
                   "reach it with your rights");
    }
    options.fuse.allow_other = true;
  } else if (option == "writeback") {
    if (is_directory) {
      return Error(EINVAL,
                   "option 'writeback' is refused for a directory: the kernel would "
                   "overwrite changes that were made elsewhere");
    }
    options.fuse.writeback = true;
  } else if (name == "uid" || name == "gid") {
    (name == "uid" ? options.fuse.uid : options.fuse.gid) = TRY(id_in(option, name, kind));
  } else if (name == "linger") {
    options.linger = TRY(seconds_in(option, name));
  } else if (name == "quiet") {
    options.quiet = TRY(seconds_in(option, name));
  } else if (is_among(option, kKernelOptions)) {
    options.fuse.kernel_flags.push_back(option);
  } else if (!is_among(option, kOptionsWithoutEffect)) {
    TRY(apply_source_option(options.source, kind, option));
  }
  return {};
}

// Whether a remount must leave it unchanged. mount(8) also passes the kernel's own FUSE options.
bool is_fixed(std::string_view option) {
  constexpr std::string_view kNotOurs[] = {"remount",
                                           "user_id=", "group_id=", "max_read=", "seclabel"};
  return !is_among(option, kRemountFlags) && !is_among(option, kOptionsWithoutEffect) &&
         !is_among(option, kNotOurs);
}

}  // namespace

std::vector<std::string> split_option_lists(const std::vector<std::string>& lists) {
  std::vector<std::string> options;
  for (const std::string& list : lists) {
    std::ranges::move(split_mount_options(list), std::back_inserter(options));
  }
  return options;
}

Result<MountOptions> parse_mount_options(const Source& source,
                                         const std::vector<std::string>& lists) {
  MountOptions options{.source = {.mounted = true, .follow = true},
                       .fuse = {.source_name = source.location}};
  for (const std::string& option : split_option_lists(lists)) {
    TRY(apply_mount_option(options, source.kind, option));
    if (is_fixed(option)) options.fuse.fixed.push_back(option);
  }
  if (options.source.read_only) options.fuse.kernel_flags.emplace_back("ro");
  // Verbs find a volume's server by this name.
  if (options.source.branch)
    options.fuse.source_name = options.source.branch_location = new_branch_location(source);
  options.source.file_clock = options.fuse.writeback;
  options.fuse.memory_bytes = memory_budget(options.source, usable_memory_bytes());
  options.fuse.max_kernel_inodes = max_cached_inodes(options.fuse.memory_bytes);
  return options;
}

std::optional<server::Remount> parse_remount(const std::vector<std::string>& lists) {
  const std::vector<std::string> options = split_option_lists(lists);
  if (std::ranges::count(options, "remount") == 0) return std::nullopt;
  server::Remount remount;
  for (const std::string& option : options) {
    if (is_among(option, kRemountFlags)) remount.flags.push_back(option);
    if (is_fixed(option)) remount.fixed.push_back(option);
  }
  // mount(8) adds "rw" to a line of fstab that says neither.
  const auto is_snapshot = [](const std::string& option) {
    return option.starts_with("snapshot=");
  };
  if (std::ranges::any_of(options, is_snapshot)) remount.flags.emplace_back("ro");
  return remount;
}

}  // namespace bigdir::cli
