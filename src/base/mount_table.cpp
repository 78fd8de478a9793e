#include "base/mount_table.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <libmount.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include "base/text.h"
#include "base/unique_fd.h"

namespace bigdir {
namespace {

MountEntry to_mount_entry(libmnt_fs* fs) {
  const auto text = [](const char* field) { return field != nullptr ? field : ""; };
  const dev_t device = mnt_fs_get_devno(fs);
  return {.id = static_cast<uint64_t>(mnt_fs_get_id(fs)),
          .parent = static_cast<uint64_t>(mnt_fs_get_parent_id(fs)),
          .device = fmt::format("{}:{}", major(device), minor(device)),
          .root = text(mnt_fs_get_root(fs)),
          .mountpoint = text(mnt_fs_get_target(fs)),
          .type = text(mnt_fs_get_fstype(fs)),
          .source = text(mnt_fs_get_source(fs)),
          .flags = text(mnt_fs_get_vfs_options(fs)),
          .options = text(mnt_fs_get_fs_options(fs))};
}

Result<std::string> path_of(int fd) {
  const std::string link = fmt::format("/proc/self/fd/{}", fd);
  std::string path(PATH_MAX, '\0');
  const ssize_t length = ::readlink(link.c_str(), path.data(), path.size());
  if (length < 0) return Error::from_errno(link);
  path.resize(length);
  return path;
}

}  // namespace

std::optional<std::string_view> MountEntry::option(const char* name) const {
  char* value = nullptr;
  size_t size = 0;
  if (mnt_optstr_get_option(options.c_str(), name, &value, &size) != 0) return std::nullopt;
  return std::string_view(value, size);
}

std::vector<std::string> split_mount_options(std::string list) {
  std::vector<std::string> options;
  char* rest = list.data();
  char* name = nullptr;
  char* value = nullptr;
  size_t name_size = 0;
  size_t value_size = 0;
  while (mnt_optstr_next_option(&rest, &name, &name_size, &value, &value_size) == 0) {
    options.emplace_back(name, value != nullptr ? value + value_size : name + name_size);
  }
  // libmount stops silently at an unclosed quote. Keep the rest, for the caller to refuse.
  rest += std::strspn(rest, ",");
  if (*rest != '\0') options.emplace_back(rest);
  return options;
}

Result<std::vector<MountEntry>> read_mount_table(const char* path) {
  const std::unique_ptr<libmnt_table, decltype(&mnt_unref_table)> table(mnt_new_table(),
                                                                        mnt_unref_table);
  const std::unique_ptr<libmnt_iter, decltype(&mnt_free_iter)> cursor(
      mnt_new_iter(MNT_ITER_FORWARD), mnt_free_iter);
  if (table == nullptr || cursor == nullptr) return Error(ENOMEM);
  if (const int code = mnt_table_parse_file(table.get(), path)) return Error(-code).within(path);
  std::vector<MountEntry> entries;
  for (libmnt_fs* fs = nullptr; mnt_table_next_fs(table.get(), cursor.get(), &fs) == 0;) {
    entries.push_back(to_mount_entry(fs));
  }
  return entries;
}

Result<MountedPath> find_mount(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file.valid()) return Error::from_errno(path);
  const uint64_t id =
      TRY(read_proc_field(fmt::format("/proc/self/fdinfo/{}", file.get()), "mnt_id"));
  MountedPath found{.path = TRY(path_of(file.get()))};
  const std::vector<MountEntry> table = TRY(read_mount_table());
  // Inside a chroot, the table omits the mount that contains the root directory.
  if (const auto entry = std::ranges::find(table, id, &MountEntry::id); entry != table.end()) {
    found.mount = *entry;
  }
  return found;
}

}  // namespace bigdir
