#include "ahead/source.h"

#include <linux/limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "ahead/descriptor.h"
#include "base/hash.h"

namespace bigdir::ahead {
namespace {

constexpr int kDirectoryHandle = O_PATH | O_DIRECTORY | O_CLOEXEC;

int64_t fail_with(int code) {
  errno = code;
  return -1;
}

// A name that was there is gone, or is now something else.
int64_t fail_as_stale() {
  return fail_with(errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? ESTALE : errno);
}

int64_t call_with_inode(int directory, const char* name, absl::FunctionRef<int64_t(int)> call) {
  const UniqueFd inode(openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  return inode.valid() ? call(inode.get()) : fail_as_stale();
}

bool may_be_disconnected(int code) {
  return code == ENOTCONN || code == ESTALE || code == EIO || code == ECONNABORTED;
}

// The source must apply the umask, since a default ACL there overrides it. So each thread takes a
// umask of its own; where that is forbidden, the mode is masked here.
uint32_t mode_under_umask(uint32_t mode, uint32_t mask) {
  static thread_local const bool has_own_umask = unshare(CLONE_FS) == 0;
  if (!has_own_umask) return mode & ~mask;
  umask(mask);
  return mode;
}

Time time_of(const timespec& time) { return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)}; }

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
      device_(Identity(root.get()).device),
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
    device_ = identity.device;
  }
  if (reconnected_) reconnected_();
  return true;
}

bool Source::has_stable_numbers() const { return type_ != FUSE_SUPER_MAGIC; }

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

Status Source::send_for_name(Request request, const std::string& path, NameCall call) {
  const auto attempt = [&] { return send(request, path, [&] { return at_name(path, call); }); };
  const std::shared_ptr<const UniqueFd> used = root();
  Status status = attempt();
  if (status.code() == ENOENT && Identity(used->get()).removed) status = Error(ESTALE);
  if (may_be_disconnected(status.code()) && (reconnect() || root() != used)) return attempt();
  return status;
}

Status Source::send_for_inode(Request request, const Place& place, InodeCall call) {
  if (place.file) return send(request, place.path, [&] { return at_inode(place, call); });
  return send_for_name(request, place.path, [&](int directory, const char* name) {
    return call_with_inode(directory, name, call);
  });
}

// One step at a time, so that no link is followed and no path is too long.
int64_t Source::at_name(const std::string& path, NameCall call) {
  const std::shared_ptr<const UniqueFd> start = root();
  if (path.empty()) {
    return Identity(start->get()).removed ? fail_with(ESTALE) : call(start->get(), ".");
  }
  UniqueFd reached;
  int directory = start->get();
  size_t begin = 0;
  for (size_t end = 0; (end = path.find('/', begin)) != std::string::npos; begin = end + 1) {
    const std::string step = path.substr(begin, end - begin);
    directory = openat(directory, step.c_str(), kDirectoryHandle | O_NOFOLLOW);
    if (directory < 0) return fail_as_stale();
    reached = UniqueFd(directory);
  }
  return call(directory, path.c_str() + begin);
}

int64_t Source::at_inode(const Place& place, InodeCall call) {
  if (place.file) return call(place.file->descriptor());
  return at_name(place.path, [&](int directory, const char* name) {
    return call_with_inode(directory, name, call);
  });
}

// Other filesystems may be mounted inside the source, and their numbers must not meet its own.
Ino Source::number(uint64_t device, uint64_t ino) const {
  return Ino{device == device_ ? ino : ino ^ keyed_hash("device", device)};
}

int64_t Source::stat_at(int directory, const char* name, Attr& attr) const {
  struct stat info{};
  if (fstatat(directory, name, &info, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0) return -1;
  attr = {.mode = info.st_mode,
          .links = static_cast<uint32_t>(info.st_nlink),
          .uid = info.st_uid,
          .gid = info.st_gid,
          .device = info.st_rdev,
          .size = static_cast<uint64_t>(info.st_size),
          .blocks = static_cast<uint64_t>(info.st_blocks),
          .atime = time_of(info.st_atim),
          .mtime = time_of(info.st_mtim),
          .ctime = time_of(info.st_ctim),
          .source_ino = number(info.st_dev, info.st_ino)};
  return 0;
}

Result<Attr> Source::stat(const Place& place) {
  if (place.file) return place.file->stat();
  Attr attr;
  TRY(send_for_name(Request::kStat, place.path, [&](int directory, const char* name) {
    return stat_at(directory, name, attr);
  }));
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
  TRY(send_for_name(Request::kReadLink, place.path, [&](int directory, const char* name) {
    length = readlinkat(directory, name, target.data(), target.size());
    return length >= 0 ? length : errno == EINVAL ? fail_with(ESTALE) : fail_as_stale();
  }));
  return std::string(target.data(), length);
}

Status Source::make(const std::string& path, const NewInode& what, uint32_t umask) {
  return send_for_name(Request::kChange, path, [&](int directory, const char* name) {
    if (S_ISLNK(what.mode)) {
      return symlinkat(std::string(what.symlink_target).c_str(), directory, name);
    }
    const uint32_t mode = mode_under_umask(what.mode, umask);
    return S_ISDIR(mode) ? mkdirat(directory, name, mode & ALLPERMS)
                         : mknodat(directory, name, mode, what.device);
  });
}

Status Source::link(const Place& from, const std::string& to) {
  return send_for_name(Request::kChange, to, [&](int directory, const char* name) {
    return at_inode(from, [&](int fd) {
      return linkat(AT_FDCWD, path_of_descriptor(fd).c_str(), directory, name, AT_SYMLINK_FOLLOW);
    });
  });
}

Status Source::remove(const std::string& path, bool directory) {
  return send_for_name(Request::kChange, path, [&](int parent, const char* name) {
    return unlinkat(parent, name, directory ? AT_REMOVEDIR : 0);
  });
}

Status Source::rename(const std::string& from, const std::string& to, RenameMode mode) {
  const unsigned flags = mode == RenameMode::kNoReplace  ? RENAME_NOREPLACE
                         : mode == RenameMode::kExchange ? RENAME_EXCHANGE
                                                         : 0;
  return send_for_name(Request::kChange, from, [&](int from_directory, const char* from_name) {
    return at_name(to, [&](int to_directory, const char* to_name) {
      return renameat2(from_directory, from_name, to_directory, to_name, flags);
    });
  });
}

Result<std::shared_ptr<SourceFile>> Source::open(const std::string& path, int flags, uint32_t mode,
                                                 uint32_t umask) {
  constexpr int kPassedOn = O_ACCMODE | O_APPEND | O_CREAT | O_EXCL | O_NOATIME | O_SYNC | O_TRUNC;
  flags = (flags & kPassedOn) | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
  UniqueFd fd;
  TRY(send_for_name(Request::kOpen, path, [&](int directory, const char* name) -> int64_t {
    const bool creates = (flags & O_CREAT) != 0;
    const uint32_t permissions = creates ? mode_under_umask(mode & ALLPERMS, umask) : 0;
    // The name may be a FIFO's by now. Only a lease is worth waiting for.
    int opened = openat(directory, name, flags | O_NONBLOCK, permissions);
    if (opened < 0 && errno == EWOULDBLOCK) opened = openat(directory, name, flags, permissions);
    if (opened < 0) return creates && errno == ENOENT ? -1 : fail_as_stale();
    fd = UniqueFd(opened);
    return 0;
  }));
  return std::make_shared<SourceFile>(*this, path, std::move(fd), flags);
}

Result<std::unique_ptr<SourceDirectory>> Source::open_directory(const std::string& path) {
  UniqueFd fd;
  TRY(send_for_name(Request::kOpenDirectory, path, [&](int directory, const char* name) {
    fd = UniqueFd(openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    return fd.valid() ? 0 : fail_as_stale();
  }));
  return std::make_unique<SourceDirectory>(*this, path, std::move(fd));
}

Result<std::string> Source::get_xattr(const Place& place, const std::string& name) {
  std::string value(XATTR_SIZE_MAX, '\0');
  int64_t length = 0;
  TRY(send_for_inode(Request::kXattr, place, [&](int fd) {
    return length =
               getxattr(path_of_descriptor(fd).c_str(), name.c_str(), value.data(), value.size());
  }));
  return value.substr(0, length);
}

Result<std::vector<std::string>> Source::list_xattrs(const Place& place) {
  std::string list(XATTR_LIST_MAX, '\0');
  int64_t length = 0;
  TRY(send_for_inode(Request::kXattr, place, [&](int fd) {
    return length = listxattr(path_of_descriptor(fd).c_str(), list.data(), list.size());
  }));
  std::vector<std::string> names;
  for (int64_t at = 0; at < length; at += std::ssize(names.back()) + 1) {
    names.emplace_back(list.c_str() + at);
  }
  return names;
}

Status Source::set_xattr(const Place& place, const std::string& name, std::string_view value,
                         XattrMode mode) {
  const int flags = mode == XattrMode::kCreate    ? XATTR_CREATE
                    : mode == XattrMode::kReplace ? XATTR_REPLACE
                                                  : 0;
  return send_for_inode(Request::kXattr, place, [&](int fd) {
    return setxattr(path_of_descriptor(fd).c_str(), name.c_str(), value.data(), value.size(),
                    flags);
  });
}

Status Source::remove_xattr(const Place& place, const std::string& name) {
  return send_for_inode(Request::kXattr, place, [&](int fd) {
    return removexattr(path_of_descriptor(fd).c_str(), name.c_str());
  });
}

Result<Usage> Source::usage() {
  struct statfs info{};
  TRY(send_for_name(Request::kUsage, "", [&](int directory, const char* /*name*/) {
    return fstatfs(directory, &info);
  }));
  const uint64_t unit = info.f_frsize != 0 ? info.f_frsize : info.f_bsize;
  return Usage{info.f_blocks * unit, info.f_bavail * unit, info.f_files, info.f_ffree};
}

}  // namespace bigdir::ahead
