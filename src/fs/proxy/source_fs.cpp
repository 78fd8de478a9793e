#include "fs/proxy/source_fs.h"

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

// For a name that existed: if it is gone or has changed type, the path is stale.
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

Result<std::unique_ptr<SourceFs>> SourceFs::connect(const std::string& directory,
                                                    SourceHook& hook) {
  std::array<char, PATH_MAX> absolute{};
  if (realpath(directory.c_str(), absolute.data()) == nullptr) return Error::from_errno(directory);
  UniqueFd root(::open(absolute.data(), kDirectoryHandle));
  struct statfs info{};
  if (!root.valid() || faccessat(root.get(), ".", X_OK, 0) != 0 ||
      fstatfs(root.get(), &info) != 0) {
    return Error::from_errno(directory);
  }
  return std::unique_ptr<SourceFs>(
      new SourceFs(absolute.data(), hook, std::move(root), info.f_type));
}

SourceFs::SourceFs(std::string directory, SourceHook& hook, UniqueFd root, int64_t type)
    : directory_(std::move(directory)),
      type_(type),
      is_mount_root_(DescriptorInfo(root.get()).is_mount_root),
      hook_(hook),
      ids_(DescriptorInfo(root.get()).device, type),
      mount_table_(::open("/proc/self/mounts", O_RDONLY | O_CLOEXEC)),
      root_(std::make_shared<const UniqueFd>(std::move(root))) {}

bool SourceFs::reconnect() {
  const std::shared_ptr<const UniqueFd> old_root = root();
  UniqueFd found(::open(directory_.c_str(), kDirectoryHandle));
  if (!found.valid()) return false;
  const DescriptorInfo identity(found.get());
  struct statfs info{};
  if (!identity.known || identity == DescriptorInfo(old_root->get()) ||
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

bool SourceFs::mounts_changed() const {
  pollfd table{.fd = mount_table_.get(), .events = POLLPRI};
  return poll(&table, 1, 0) > 0;
}

std::shared_ptr<const UniqueFd> SourceFs::root() const {
  const Lock lock(mutex_);
  return root_;
}

Status SourceFs::send(SourceCall type, std::string_view path, Call call) {
  ++requests_;
  const int code = hook_.intercept(type, path, [&] { return call() < 0 ? errno : 0; });
  if (code != 0) return Error(code);
  return {};
}

Status SourceFs::send_for_name(SourceCall type, const Location& location, NameCall call) {
  const auto attempt = [&] {
    return send(type, location.path, [&] { return at_name(location, call); });
  };
  const std::shared_ptr<const UniqueFd> used = root();
  Status status = attempt();
  if (status.code() == ENOENT && !location.path.starts_with('/') &&
      DescriptorInfo(location.start ? location.start->descriptor() : used->get()).removed) {
    status = Error(Error::kStale);
  }
  if (!may_be_disconnected(status.code()) || !(reconnect() || root() != used)) return status;
  return location.start ? Error(Error::kStale) : attempt();
}

Status SourceFs::send_for_inode(SourceCall type, const Location& location, InodeCall call) {
  if (!location.file) {
    return send_for_name(type, location, [&](int directory, const char* name) {
      return at_entry(directory, name, location, call);
    });
  }
  Status status = send(type, location.path, [&] { return call(location.file->descriptor()); });
  return may_be_disconnected(status.code()) && reconnect() ? Error(Error::kStale) : status;
}

bool SourceFs::is_expected(int fd, const std::optional<FileId>& expected) {
  return !expected || expected->may_be(ids_.of(fd));
}

// One component at a time, so that no link is followed and no path is too long.
int64_t SourceFs::at_name(const Location& location, NameCall call) {
  const std::string& path = location.path;
  const std::shared_ptr<const UniqueFd> top = root();
  if (path.empty())
    return DescriptorInfo(top->get()).removed ? fail_with(ESTALE) : call(top->get(), ".");
  UniqueFd reached;
  int directory = location.start ? location.start->descriptor() : top->get();
  size_t begin = location.start ? location.start_bytes + 1 : 0;
  for (size_t end = 0; (end = path.find('/', begin)) != std::string::npos; begin = end + 1) {
    const std::string component = path.substr(begin, end - begin);
    directory = openat(directory, component.c_str(), kDirectoryHandle | O_NOFOLLOW);
    if (directory < 0) return fail_as_stale();
    reached = UniqueFd(directory);
  }
  if (reached.valid() && !is_expected(directory, location.directory_id)) return fail_with(ESTALE);
  return call(directory, path.c_str() + begin);
}

int64_t SourceFs::at_entry(int directory, const char* name, const Location& location,
                           InodeCall call) {
  const UniqueFd inode(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!inode.valid()) return fail_as_stale();
  return location.path.empty() || is_expected(inode.get(), location.inode_id) ? call(inode.get())
                                                                              : fail_with(ESTALE);
}

int64_t SourceFs::at_inode(const Location& location, InodeCall call) {
  if (location.file) return call(location.file->descriptor());
  return at_name(location, [&](int directory, const char* name) {
    return at_entry(directory, name, location, call);
  });
}

int64_t SourceFs::stat_at(int directory, const char* name, SourceAttr& attr, int flags) {
  struct statx info{};
  if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | flags,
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

Result<SourceAttr> SourceFs::stat(const Location& location) {
  SourceAttr attr;
  const auto call = [&](int directory, const char* name) { return stat_at(directory, name, attr); };
  TRY(location.file
          ? send_for_inode(SourceCall::kStat, location, [&](int fd) { return call(fd, ""); })
          : send_for_name(SourceCall::kStat, location, call));
  return attr;
}

// In this order because a change of owner clears set-id bits, and one of size sets the time.
Status SourceFs::set_attr(const Location& location, const AttrChange& change) {
  return send_for_inode(SourceCall::kChange, location, [&](int fd) {
    const std::string path = path_of_descriptor(fd);
    constexpr uint32_t kSame = ~0U;
    if ((change.uid || change.gid) && fchownat(fd, "", change.uid.value_or(kSame),
                                               change.gid.value_or(kSame), AT_EMPTY_PATH) != 0) {
      return -1;
    }
    if (change.mode && chmod(path.c_str(), *change.mode & ALLPERMS) != 0) return -1;
    if (change.size) {
      const auto size = static_cast<off_t>(*change.size);
      const bool writable = location.file && location.file->writable();
      if ((writable ? ftruncate(fd, size) : truncate(path.c_str(), size)) != 0) return -1;
    }
    if (!change.atime && !change.mtime) return 0;
    const std::array times{timespec_of(change.atime), timespec_of(change.mtime)};
    return utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  });
}

Status SourceFs::access(const Location& location, int mask) {
  return send_for_inode(SourceCall::kAccess, location,
                        [&](int fd) { return ::access(path_of_descriptor(fd).c_str(), mask); });
}

Result<std::string> SourceFs::read_link(const Location& location) {
  std::array<char, PATH_MAX> target;
  int64_t length = 0;
  TRY(send_for_inode(SourceCall::kReadLink, location, [&](int fd) {
    length = readlinkat(fd, "", target.data(), target.size());
    return length >= 0 ? length : errno == EINVAL ? fail_with(ESTALE) : fail_as_stale();
  }));
  return std::string(target.data(), length);
}

Status SourceFs::make(const Location& location, const NewInode& what, uint32_t umask) {
  return send_for_name(SourceCall::kChange, location, [&](int directory, const char* name) {
    if (S_ISLNK(what.mode)) {
      return symlinkat(std::string(what.symlink_target).c_str(), directory, name);
    }
    const uint32_t mode = mode_under_umask(directory, what.mode, umask);
    return S_ISDIR(mode) ? mkdirat(directory, name, mode & ALLPERMS)
                         : mknodat(directory, name, mode, what.device);
  });
}

Status SourceFs::link(const Location& from, const Location& to) {
  return send_for_name(SourceCall::kChange, to, [&](int directory, const char* name) {
    return at_inode(from, [&](int fd) {
      return linkat(AT_FDCWD, path_of_descriptor(fd).c_str(), directory, name, AT_SYMLINK_FOLLOW);
    });
  });
}

Status SourceFs::remove(const Location& location, bool directory) {
  return send_for_name(SourceCall::kChange, location, [&](int parent, const char* name) {
    return unlinkat(parent, name, directory ? AT_REMOVEDIR : 0);
  });
}

Status SourceFs::rename(const Location& from, const Location& to, RenameMode mode, bool whiteout) {
  const unsigned flags = (mode == RenameMode::kNoReplace ? RENAME_NOREPLACE : 0) |
                         (mode == RenameMode::kExchange ? RENAME_EXCHANGE : 0) |
                         (whiteout ? RENAME_WHITEOUT : 0);
  return send_for_name(SourceCall::kChange, from, [&](int from_directory, const char* from_name) {
    return at_name(to, [&](int to_directory, const char* to_name) {
      return renameat2(from_directory, from_name, to_directory, to_name, flags);
    });
  });
}

Result<std::shared_ptr<SourceFile>> SourceFs::open(const Location& location, int flags,
                                                   uint32_t mode, uint32_t umask) {
  flags = (flags & (kFlagsPassedOn | O_CREAT | O_TRUNC)) | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
  UniqueFd fd;
  TRY(send_for_name(SourceCall::kOpen, location, [&](int directory, const char* name) -> int64_t {
    const bool creates = (flags & O_CREAT) != 0;
    if (!creates && (flags & O_TRUNC) != 0 &&
        at_entry(directory, name, location, [](int /*fd*/) { return 0; }) < 0) {
      return -1;
    }
    const uint32_t permissions = creates ? mode_under_umask(directory, mode & ALLPERMS, umask) : 0;
    // The name may be a FIFO's by now. So block only to wait for a lease.
    int opened = openat(directory, name, flags | O_NONBLOCK, permissions);
    if (opened < 0 && errno == EWOULDBLOCK) opened = openat(directory, name, flags, permissions);
    if (opened < 0) return creates && errno == ENOENT ? -1 : fail_as_stale();
    fd = UniqueFd(opened);
    return 0;
  }));
  return std::make_shared<SourceFile>(*this, location.path, std::move(fd), flags);
}

Result<std::shared_ptr<SourceFile>> SourceFs::open_unnamed(const Location& directory, int flags,
                                                           uint32_t mode, uint32_t umask) {
  flags = (flags & kFlagsPassedOn) | O_TMPFILE | O_CLOEXEC;
  int fd = -1;
  TRY(send_for_inode(SourceCall::kOpen, directory, [&](int parent) {
    return fd = openat(parent, ".", flags, mode_under_umask(parent, mode & ALLPERMS, umask));
  }));
  return std::make_shared<SourceFile>(*this, directory.path, UniqueFd(fd), flags);
}

Result<std::unique_ptr<SourceDirectory>> SourceFs::open_directory(const Location& location) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  UniqueFd fd;
  const auto reopen = [&](int inode) {
    fd = UniqueFd(::open(path_of_descriptor(inode).c_str(), kFlags));
    return fd.valid() ? 0 : fail_as_stale();
  };
  // Unlike the other requests for an inode, this one must trigger an automount.
  const auto enter = [&](int directory, const char* name) {
    fd = UniqueFd(openat(directory, name, kFlags | O_NOFOLLOW));
    if (!fd.valid()) return fail_as_stale();
    return location.path.empty() || is_expected(fd.get(), location.inode_id) ? 0
                                                                             : fail_with(ESTALE);
  };
  TRY(location.file ? send_for_inode(SourceCall::kOpenDirectory, location, reopen)
                    : send_for_name(SourceCall::kOpenDirectory, location, enter));
  return std::make_unique<SourceDirectory>(*this, location.path, std::move(fd));
}

Result<std::shared_ptr<SourceFile>> SourceFs::open_path(const Location& location) {
  int fd = -1;
  TRY(send_for_inode(SourceCall::kOpenPath, location,
                     [&](int inode) { return fd = fcntl(inode, F_DUPFD_CLOEXEC, 0); }));
  return std::make_shared<SourceFile>(*this, location.path, UniqueFd(fd), O_PATH);
}

Result<Usage> SourceFs::usage() {
  struct statfs info{};
  TRY(send_for_name(SourceCall::kUsage, {}, [&](int directory, const char* /*name*/) {
    return fstatfs(directory, &info);
  }));
  const uint64_t unit = info.f_frsize != 0 ? info.f_frsize : info.f_bsize;
  // Blocks that are kept for root are neither used nor available.
  const uint64_t reserved = info.f_bfree - std::min(info.f_bfree, info.f_bavail);
  return Usage{(info.f_blocks - std::min(info.f_blocks, reserved)) * unit, info.f_bavail * unit,
               info.f_files, info.f_ffree};
}

}  // namespace bigdir::proxy
