#include "ops/archive/host_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "fs/local_filesystem.h"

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
          .mtime = time_of(status.st_mtim)};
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

Status HostMember::load(int dir, const std::string& name) {
  struct stat status{};
  if (::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return Error(errno);
  UniqueFd file;
  if (S_ISREG(status.st_mode)) {
    // The file may have been replaced since the stat.
    constexpr int kFlags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    file = UniqueFd(::openat(dir, name.c_str(), kFlags));
    if (!file.valid() || ::fstat(file.get(), &status) != 0) return Error(errno);
  }
  id = HostId::of(status);
  attr = attr_of_host(status);
  TRY(load_host_xattrs(file, file.valid() ? "" : path_at(dir, name), xattrs));

  if (S_ISLNK(attr.mode)) {
    target.resize(PATH_MAX);
    const ssize_t size = ::readlinkat(dir, name.c_str(), target.data(), target.size());
    if (size < 0) return Error(errno);
    target.resize(size);
  }
  if (!S_ISREG(attr.mode)) return {};
  if (attr.size > kSmallFileBytes || (attr.size > kPageBytes && attr.blocks * 512 < attr.size)) {
    to_stream = std::move(file);
    return {};
  }
  contents.resize(attr.size);
  return read_host_bytes(file.get(), 0, contents);
}

Status HostMember::send(std::string_view link_to, MemberSink& sink, Problems& problems) const {
  if (!link_to.empty()) return sink.add({.path = path, .attr = attr, .link_to = link_to});
  TRY(sink.add({.path = path,
                .attr = attr,
                .target = target,
                .xattrs = xattrs,
                .contents = contents,
                .streamed = to_stream.valid()}));
  if (!to_stream.valid()) return {};

  std::string buffer(std::min(attr.size, 512 * kKiB), '\0');
  for (Extent rest; rest.offset < attr.size;) {
    if (rest.length == 0) rest = next_host_extent(to_stream.get(), rest.offset, attr.size);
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

}  // namespace bigdir::ops
