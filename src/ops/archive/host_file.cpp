#include "ops/archive/host_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "fs/local_filesystem.h"
#include "fs/name.h"

namespace bigdir::ops {
namespace {

Attr attr_of_host(const struct stat& status) {
  const auto time_of = [](timespec time) {
    return Time{time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  };
  return {.ino = Ino{status.st_ino},
          .mode = status.st_mode,
          .links = static_cast<uint32_t>(status.st_nlink),
          .uid = status.st_uid,
          .gid = status.st_gid,
          .device = status.st_rdev,
          .size = static_cast<uint64_t>(status.st_size),
          .blocks = static_cast<uint64_t>(status.st_blocks),
          .atime = time_of(status.st_atim),
          .mtime = time_of(status.st_mtim),
          .ctime = time_of(status.st_ctim)};
}

// From `fd` if it is valid, and otherwise from `path`.
Status load_host_xattrs(const UniqueFd& fd, const std::string& path, std::vector<Xattr>& xattrs) {
  const auto list = [&](char* into, size_t size) {
    return fd.valid() ? ::flistxattr(fd.get(), into, size) : ::llistxattr(path.c_str(), into, size);
  };
  ssize_t size = list(nullptr, 0);
  if (size == 0 || (size < 0 && errno == EOPNOTSUPP)) return {};
  std::string names(XATTR_LIST_MAX, '\0');
  if ((size = list(names.data(), names.size())) < 0) return Error::from_errno("attributes");
  names.resize(size);
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view listed : split(names, '\0')) {
    const std::string name(listed);
    size = fd.valid() ? ::fgetxattr(fd.get(), name.c_str(), value.data(), value.size())
                      : ::lgetxattr(path.c_str(), name.c_str(), value.data(), value.size());
    if (size < 0 && errno != ENODATA) return Error::from_errno("attribute " + name);
    if (size >= 0) xattrs.push_back({name, value.substr(0, size)});
  }
  return {};
}

// Fills all of `into`.
Status read_host_bytes(int fd, uint64_t offset, std::span<char> into) {
  while (!into.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pread(fd, into.data(), into.size(), static_cast<off_t>(offset)));
    if (count < 0) return Error(errno);
    if (count == 0) return Error(ENODATA, "it shrank as it was read");
    into = into.subspan(count);
    offset += count;
  }
  return {};
}

// The next data at or after `offset`. Where holes cannot be found, all the rest is data.
Extent next_host_extent(int fd, uint64_t offset, uint64_t size) {
  const off_t data = ::lseek(fd, static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0 && errno == ENXIO) return {size, 0};
  const off_t hole = data < 0 ? -1 : ::lseek(fd, data, SEEK_HOLE);
  if (hole <= data) return {offset, size - offset};
  const uint64_t start = std::min<uint64_t>(data, size);
  return {start, std::min<uint64_t>(hole, size) - start};
}

}  // namespace

Status HostMember::stat(int dir, const std::string& name) {
  struct stat status{};
  if (::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return Error(errno);
  id = HostId::of(status);
  attr = attr_of_host(status);
  return {};
}

Status HostMember::load_target(int dir, const std::string& name) {
  if (!S_ISLNK(attr.mode)) return {};
  std::array<char, PATH_MAX> buffer;
  const ssize_t size = ::readlinkat(dir, name.c_str(), buffer.data(), buffer.size());
  if (size < 0) return Error(errno);
  target.assign(buffer.data(), size);
  return {};
}

Status HostMember::load(int dir, const std::string& name) {
  UniqueFd file;
  if (S_ISREG(attr.mode)) {
    // The file may have been replaced since the stat.
    constexpr int kFlags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    file = UniqueFd(::openat(dir, name.c_str(), kFlags));
    struct stat status{};
    if (!file.valid() || ::fstat(file.get(), &status) != 0) return Error(errno);
    id = HostId::of(status);
    attr = attr_of_host(status);
  }
  TRY(load_host_xattrs(file, file.valid() ? "" : path_at(dir, name), xattrs));
  TRY(load_target(dir, name));
  if (!S_ISREG(attr.mode)) return {};
  if (attr.size > kSmallFileBytes || (attr.size > kPageBytes && attr.blocks * 512 < attr.size)) {
    to_stream = std::move(file);
    return {};
  }
  contents.resize(attr.size);
  return read_host_bytes(file.get(), 0, contents);
}

void HostMember::find_extents() {
  if (!to_stream.valid() || attr.blocks * 512 >= attr.size) return;
  extents.emplace();
  for (uint64_t offset = 0; offset < attr.size;) {
    const Extent data = next_host_extent(to_stream.get(), offset, attr.size);
    if (data.length > 0) extents->push_back(data);
    offset = data.offset + data.length;
  }
}

Status HostMember::send(Member member, MemberSink& sink, Problems& problems) const {
  if (!member.link_to.empty()) {
    member.target = {};
    return sink.add(member);
  }
  member.xattrs = xattrs;
  member.contents = contents;
  member.streamed = to_stream.valid();
  if (extents) member.extents = *extents;
  TRY(sink.add(member));
  if (!to_stream.valid()) return {};

  size_t extents_sent = 0;
  const auto next_extent = [&](uint64_t offset) {
    if (!extents) return next_host_extent(to_stream.get(), offset, attr.size);
    return extents_sent < extents->size() ? (*extents)[extents_sent++] : Extent{attr.size, 0};
  };
  std::string buffer(std::min(attr.size, 512 * kKiB), '\0');
  for (Extent rest; rest.offset < attr.size;) {
    if (rest.length == 0) rest = next_extent(rest.offset);
    const size_t size = std::min<uint64_t>(rest.length, buffer.size());
    const Status read =
        read_host_bytes(to_stream.get(), rest.offset, std::span(buffer).first(size));
    if (!read.ok()) {
      problems.report(path, read.error());
      return sink.end_contents(std::nullopt);
    }
    TRY(sink.write(rest.offset, {buffer.data(), size}));
    rest = {rest.offset + size, rest.length - size};
  }
  return sink.end_contents(attr.size);
}

Result<std::vector<HostEntry>> next_host_entries(int dir) {
  alignas(dirent64) std::array<char, 4 * kKiB> buffer;
  std::vector<HostEntry> entries;
  while (entries.empty()) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(::syscall(SYS_getdents64, dir, buffer.data(), buffer.size()));
    if (size < 0) return Error(errno);
    if (size == 0) break;
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      const char* name = &buffer[at + offsetof(dirent64, d_name)];
      const auto mode = static_cast<uint32_t>(DTTOIF(entry->d_type));
      if (!is_dots(name)) entries.push_back({name, {.ino = Ino{entry->d_ino}, .mode = mode}});
      at += entry->d_reclen;
    }
  }
  return entries;
}

Result<UniqueFd> open_host_directory(int dir, const std::string& name) {
  UniqueFd fd(::openat(dir, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd.valid()) return Error(errno);
  return fd;
}

}  // namespace bigdir::ops
