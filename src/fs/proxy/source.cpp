#include "fs/proxy/source.h"

#include <linux/limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "fs/proxy/descriptor.h"

namespace bigdir::proxy {
namespace {

constexpr int kDirectoryHandle = O_PATH | O_DIRECTORY | O_CLOEXEC;
constexpr int kFlagsPassedOn = O_ACCMODE | O_APPEND | O_EXCL | O_NOATIME | O_SYNC;

int64_t fail_with(int code) {
  errno = code;
  return -1;
}

// A name that was there is gone, or is now something else.
int64_t fail_as_stale() {
  return fail_with(errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? ESTALE : errno);
}

bool may_be_disconnected(int code) {
  return code == ENOTCONN || code == ESTALE || code == EIO || code == ECONNABORTED;
}

// The source must apply the umask, since a default ACL there overrides it. So each thread takes a
// umask of its own; where that is forbidden, the mode is masked here.
uint32_t mode_under_umask(int directory, uint32_t mode, uint32_t mask) {
  static thread_local const bool has_own_umask = unshare(CLONE_FS) == 0;
  if (has_own_umask) {
    umask(mask);
    return mode;
  }
  const std::string path = path_of_descriptor(directory);
  return getxattr(path.c_str(), "system.posix_acl_default", nullptr, 0) > 0 ? mode : mode & ~mask;
}

Time time_of(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }

timespec timespec_of(const std::optional<Time>& time) {
  return time ? timespec{time->seconds, time->nanoseconds} : timespec{0, UTIME_OMIT};
}

}  // namespace

std::string join_path(std::string_view directory, std::string_view name) {
  std::string path(directory);
  if (!path.empty() && !name.empty()) path += '/';
  return path += name;
}

Result<std::unique_ptr<Source>> Source::connect(const std::string& directory, Wire& wire) {
  std::array<char, PATH_MAX> absolute{};
  if (realpath(directory.c_str(), absolute.data()) == nullptr) return Error::from_errno(directory);
  UniqueFd root(::open(absolute.data(), kDirectoryHandle));
  struct statfs info{};
  if (!root.valid() || faccessat(root.get(), ".", X_OK, 0) != 0 ||
      fstatfs(root.get(), &info) != 0) {
    return Error::from_errno(directory);
  }
  return std::unique_ptr<Source>(new Source(absolute.data(), wire, std::move(root), info.f_type));
}

Source::Source(std::string directory, Wire& wire, UniqueFd root, int64_t type)
    : directory_(std::move(directory)),
      type_(type),
      is_mount_root_(Identity(root.get()).is_mount_root),
      wire_(wire),
      ids_(Identity(root.get()).device, type),
      mount_table_(::open("/proc/self/mounts", O_RDONLY | O_CLOEXEC)),
      root_(std::make_shared<const UniqueFd>(std::move(root))) {}

bool Source::reconnect() {
  const std::shared_ptr<const UniqueFd> old_root = root();
  UniqueFd found(::open(directory_.c_str(), kDirectoryHandle));
  if (!found.valid()) return false;
  const Identity identity(found.get());
  struct statfs info{};
  if (!identity.known || identity == Identity(old_root->get()) ||
      (is_mount_root_ && !identity.is_mount_root) || fstatfs(found.get(), &info) != 0 ||
      info.f_type != type_) {
    return false;
  }
  {
    const Lock lock(mutex_);
    if (root_ != old_root) return true;
    root_ = std::make_shared<const UniqueFd>(std::move(found));
    ids_.source_moved(identity.device);
  }
  if (reconnected_) reconnected_();
  return true;
}

bool Source::mounts_changed() const {
  pollfd table{.fd = mount_table_.get(), .events = POLLPRI};
  return poll(&table, 1, 0) > 0;
}

std::shared_ptr<const UniqueFd> Source::root() const {
  const Lock lock(mutex_);
  return root_;
}

Status Source::send(Request request, std::string_view path, Call call) {
  ++requests_;
  const int code = wire_.carry(request, path, [&] { return call() < 0 ? errno : 0; });
  if (code != 0) return Error(code);
  return {};
}

Status Source::send_for_name(Request request, const Place& place, NameCall call) {
  const auto attempt = [&] {
    return send(request, place.path, [&] { return at_name(place, call); });
  };
  const std::shared_ptr<const UniqueFd> used = root();
  Status status = attempt();
  if (status.code() == ENOENT && !place.path.starts_with('/') &&
      Identity(place.start ? place.start->descriptor() : used->get()).removed) {
    status = Error(Error::kStale);
  }
  if (!may_be_disconnected(status.code()) || !(reconnect() || root() != used)) return status;
  return place.start ? Error(Error::kStale) : attempt();
}

Status Source::send_for_inode(Request request, const Place& place, InodeCall call) {
  if (!place.file) {
    return send_for_name(request, place, [&](int directory, const char* name) {
      return at_entry(directory, name, place, call);
    });
  }
  Status status = send(request, place.path, [&] { return call(place.file->descriptor()); });
  return may_be_disconnected(status.code()) && reconnect() ? Error(Error::kStale) : status;
}

bool Source::is_expected(int fd, const std::optional<FileId>& expected) {
  return !expected || expected->may_be(ids_.of(fd));
}

// One step at a time, so that no link is followed and no path is too long.
int64_t Source::at_name(const Place& place, NameCall call) {
  const std::string& path = place.path;
  const std::shared_ptr<const UniqueFd> top = root();
  if (path.empty()) return Identity(top->get()).removed ? fail_with(ESTALE) : call(top->get(), ".");
  UniqueFd reached;
  int directory = place.start ? place.start->descriptor() : top->get();
  size_t begin = place.start ? place.start_bytes + 1 : 0;
  for (size_t end = 0; (end = path.find('/', begin)) != std::string::npos; begin = end + 1) {
    const std::string step = path.substr(begin, end - begin);
    directory = openat(directory, step.c_str(), kDirectoryHandle | O_NOFOLLOW);
    if (directory < 0) return fail_as_stale();
    reached = UniqueFd(directory);
  }
  if (reached.valid() && !is_expected(directory, place.directory)) return fail_with(ESTALE);
  return call(directory, path.c_str() + begin);
}

int64_t Source::at_entry(int directory, const char* name, const Place& place, InodeCall call) {
  const UniqueFd inode(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!inode.valid()) return fail_as_stale();
  return place.path.empty() || is_expected(inode.get(), place.inode) ? call(inode.get())
                                                                     : fail_with(ESTALE);
}

int64_t Source::at_inode(const Place& place, InodeCall call) {
  if (place.file) return call(place.file->descriptor());
  return at_name(place, [&](int directory, const char* name) {
    return at_entry(directory, name, place, call);
  });
}

int64_t Source::stat_at(int directory, const char* name, SourceAttr& attr) {
  struct statx info{};
  if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT,
            STATX_BASIC_STATS, &info) != 0) {
    return -1;
  }
  const FileId id = ids_.of(directory, name, info);
  attr = {{.mode = info.stx_mode,
           .links = info.stx_nlink,
           .uid = info.stx_uid,
           .gid = info.stx_gid,
           .device = makedev(info.stx_rdev_major, info.stx_rdev_minor),
           .size = info.stx_size,
           .blocks = info.stx_blocks,
           .atime = time_of(info.stx_atime),
           .mtime = time_of(info.stx_mtime),
           .ctime = time_of(info.stx_ctime),
           .source_ino = id.number},
          id};
  return 0;
}

Result<SourceAttr> Source::stat(const Place& place) {
  SourceAttr attr;
  const auto call = [&](int directory, const char* name) { return stat_at(directory, name, attr); };
  TRY(place.file ? send_for_inode(Request::kStat, place, [&](int fd) { return call(fd, ""); })
                 : send_for_name(Request::kStat, place, call));
  return attr;
}

// In this order because a change of owner clears set-id bits, and one of size sets the time.
Status Source::set_attr(const Place& place, const AttrChange& change) {
  return send_for_inode(Request::kChange, place, [&](int fd) {
    const std::string path = path_of_descriptor(fd);
    constexpr uint32_t kSame = ~0U;
    if ((change.uid || change.gid) && fchownat(fd, "", change.uid.value_or(kSame),
                                               change.gid.value_or(kSame), AT_EMPTY_PATH) != 0) {
      return -1;
    }
    if (change.mode && chmod(path.c_str(), *change.mode & ALLPERMS) != 0) return -1;
    if (change.size) {
      const auto size = static_cast<off_t>(*change.size);
      const bool writable = place.file && place.file->writable();
      if ((writable ? ftruncate(fd, size) : truncate(path.c_str(), size)) != 0) return -1;
    }
    if (!change.atime && !change.mtime) return 0;
    const std::array times{timespec_of(change.atime), timespec_of(change.mtime)};
    return utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  });
}

Status Source::access(const Place& place, int mask) {
  return send_for_inode(Request::kAccess, place,
                        [&](int fd) { return ::access(path_of_descriptor(fd).c_str(), mask); });
}

Result<std::string> Source::read_link(const Place& place) {
  std::array<char, PATH_MAX> target;
  int64_t length = 0;
  TRY(send_for_inode(Request::kReadLink, place, [&](int fd) {
    length = readlinkat(fd, "", target.data(), target.size());
    return length >= 0 ? length : errno == EINVAL ? fail_with(ESTALE) : fail_as_stale();
  }));
  return std::string(target.data(), length);
}

Status Source::make(const Place& place, const NewInode& what, uint32_t umask) {
  return send_for_name(Request::kChange, place, [&](int directory, const char* name) {
    if (S_ISLNK(what.mode)) {
      return symlinkat(std::string(what.symlink_target).c_str(), directory, name);
    }
    const uint32_t mode = mode_under_umask(directory, what.mode, umask);
    return S_ISDIR(mode) ? mkdirat(directory, name, mode & ALLPERMS)
                         : mknodat(directory, name, mode, what.device);
  });
}

Status Source::link(const Place& from, const Place& to) {
  return send_for_name(Request::kChange, to, [&](int directory, const char* name) {
    return at_inode(from, [&](int fd) {
      return linkat(AT_FDCWD, path_of_descriptor(fd).c_str(), directory, name, AT_SYMLINK_FOLLOW);
    });
  });
}

Status Source::remove(const Place& place, bool directory) {
  return send_for_name(Request::kChange, place, [&](int parent, const char* name) {
    return unlinkat(parent, name, directory ? AT_REMOVEDIR : 0);
  });
}

Status Source::rename(const Place& from, const Place& to, RenameMode mode, bool whiteout) {
  const unsigned flags = (mode == RenameMode::kNoReplace ? RENAME_NOREPLACE : 0) |
                         (mode == RenameMode::kExchange ? RENAME_EXCHANGE : 0) |
                         (whiteout ? RENAME_WHITEOUT : 0);
  return send_for_name(Request::kChange, from, [&](int from_directory, const char* from_name) {
    return at_name(to, [&](int to_directory, const char* to_name) {
      return renameat2(from_directory, from_name, to_directory, to_name, flags);
    });
  });
}

Result<std::shared_ptr<SourceFile>> Source::open(const Place& place, int flags, uint32_t mode,
                                                 uint32_t umask) {
  flags = (flags & (kFlagsPassedOn | O_CREAT | O_TRUNC)) | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
  UniqueFd fd;
  TRY(send_for_name(Request::kOpen, place, [&](int directory, const char* name) -> int64_t {
    const bool creates = (flags & O_CREAT) != 0;
    const uint32_t permissions = creates ? mode_under_umask(directory, mode & ALLPERMS, umask) : 0;
    // The name may be a FIFO's by now. Only a lease is worth waiting for.
    int opened = openat(directory, name, flags | O_NONBLOCK, permissions);
    if (opened < 0 && errno == EWOULDBLOCK) opened = openat(directory, name, flags, permissions);
    if (opened < 0) return creates && errno == ENOENT ? -1 : fail_as_stale();
    fd = UniqueFd(opened);
    return 0;
  }));
  return std::make_shared<SourceFile>(*this, place.path, std::move(fd), flags);
}

Result<std::shared_ptr<SourceFile>> Source::open_unnamed(const Place& directory, int flags,
                                                         uint32_t mode, uint32_t umask) {
  flags = (flags & kFlagsPassedOn) | O_TMPFILE | O_CLOEXEC;
  int fd = -1;
  TRY(send_for_inode(Request::kOpen, directory, [&](int parent) {
    return fd = openat(parent, ".", flags, mode_under_umask(parent, mode & ALLPERMS, umask));
  }));
  return std::make_shared<SourceFile>(*this, directory.path, UniqueFd(fd), flags);
}

Result<std::unique_ptr<SourceDirectory>> Source::open_directory(const Place& place) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  UniqueFd fd;
  const auto reopen = [&](int inode) {
    fd = UniqueFd(::open(path_of_descriptor(inode).c_str(), kFlags));
    return fd.valid() ? 0 : fail_as_stale();
  };
  // Unlike the other requests for an inode, this one has to set off an automount.
  const auto enter = [&](int directory, const char* name) {
    fd = UniqueFd(openat(directory, name, kFlags | O_NOFOLLOW));
    if (!fd.valid()) return fail_as_stale();
    return place.path.empty() || is_expected(fd.get(), place.inode) ? 0 : fail_with(ESTALE);
  };
  TRY(place.file ? send_for_inode(Request::kOpenDirectory, place, reopen)
                 : send_for_name(Request::kOpenDirectory, place, enter));
  return std::make_unique<SourceDirectory>(*this, place.path, std::move(fd));
}

Result<std::shared_ptr<SourceFile>> Source::open_path(const Place& place) {
  int fd = -1;
  TRY(send_for_inode(Request::kOpenPath, place,
                     [&](int inode) { return fd = fcntl(inode, F_DUPFD_CLOEXEC, 0); }));
  return std::make_shared<SourceFile>(*this, place.path, UniqueFd(fd), O_PATH);
}

Result<Usage> Source::usage() {
  struct statfs info{};
  TRY(send_for_name(Request::kUsage, {}, [&](int directory, const char* /*name*/) {
    return fstatfs(directory, &info);
  }));
  const uint64_t unit = info.f_frsize != 0 ? info.f_frsize : info.f_bsize;
  // Blocks that are kept for root are neither used nor available.
  const uint64_t reserved = info.f_bfree - std::min(info.f_bfree, info.f_bavail);
  return Usage{(info.f_blocks - std::min(info.f_blocks, reserved)) * unit, info.f_bavail * unit,
               info.f_files, info.f_ffree};
}

}  // namespace bigdir::proxy
