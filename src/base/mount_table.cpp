#include "base/mount_table.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "base/unique_fd.h"

namespace bigdir {
namespace {

// The kernel writes spaces, tabs, newlines and backslashes as three octal digits.
std::string unescape_mount_field(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    unsigned char byte = field[0];
    const bool escaped = byte == '\\' && field.size() >= 4;
    if (escaped) std::from_chars(&field[1], &field[1] + 3, byte, 8);
    text.push_back(static_cast<char>(byte));
    field.remove_prefix(escaped ? 4 : 1);
  }
  return text;
}

Result<uint64_t> mount_id_of(int fd) {
  const std::string info = TRY(read_text_file(fmt::format("/proc/self/fdinfo/{}", fd)));
  for (const std::string_view line : split(info, '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (fields.size() != 2 || fields[0] != "mnt_id:") continue;
    if (const auto id = parse_number<uint64_t>(fields[1])) return *id;
  }
  return Error(ENOSYS, "the kernel does not say which mount a file is in");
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

std::optional<std::string_view> MountEntry::option(std::string_view name) const {
  for (const std::string_view item : split(options, ',')) {
    if (item.substr(0, item.find('=')) == name) {
      return item.substr(std::min(name.size() + 1, item.size()));
    }
  }
  return std::nullopt;
}

std::vector<MountEntry> parse_mount_table(std::string_view mountinfo) {
  std::vector<MountEntry> table;
  for (const std::string_view line : split(mountinfo, '\n')) {
    const size_t dash = line.find(" - ");
    if (dash == std::string_view::npos) continue;
    const std::vector<std::string_view> mount = split(line.substr(0, dash), ' ');
    const std::vector<std::string_view> filesystem = split(line.substr(dash + 3), ' ');
    if (mount.size() < 5 || filesystem.size() < 2) continue;
    table.push_back({.id = parse_number<uint64_t>(mount[0]).value_or(0),
                     .device = std::string(mount[2]),
                     .root = unescape_mount_field(mount[3]),
                     .mountpoint = unescape_mount_field(mount[4]),
                     .type = unescape_mount_field(filesystem.front()),
                     .source = filesystem.size() > 2 ? unescape_mount_field(filesystem[1]) : "",
                     .options = std::string(filesystem.back())});
  }
  return table;
}

Result<std::vector<MountEntry>> read_mount_table() {
  return parse_mount_table(TRY(read_text_file("/proc/self/mountinfo")));
}

Result<MountedPath> find_mount(const std::string& path) {
  const UniqueFd place(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place.valid()) return Error::from_errno(path);
  const uint64_t id = TRY(mount_id_of(place.get()));
  MountedPath found{.path = TRY(path_of(place.get()))};
  const std::vector<MountEntry> table = TRY(read_mount_table());
  // Inside a chroot, the table leaves out the mount that holds the root.
  if (const auto entry = std::ranges::find(table, id, &MountEntry::id); entry != table.end()) {
    found.mount = *entry;
  }
  return found;
}

}  // namespace bigdir
