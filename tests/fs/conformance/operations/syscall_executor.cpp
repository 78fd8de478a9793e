#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/unique_fd.h"
#include "fs/conformance/operations/executors.h"

namespace bigdir::test {
namespace {

Status checked(int64_t result) { return result < 0 ? Error(errno) : Status(); }

// What `fill` puts in a buffer of `capacity` bytes.
Result<std::string> filled(size_t capacity, absl::FunctionRef<ssize_t(char*, size_t)> fill) {
  std::string bytes(capacity, '?');
  const ssize_t length = fill(bytes.data(), bytes.size());
  TRY(checked(length));
  bytes.resize(length);
  return bytes;
}

Result<Attr> attr_at(const std::string& path) {
  struct stat status{};
  TRY(checked(lstat(path.c_str(), &status)));
  const auto time = [](timespec t) { return Time{t.tv_sec, static_cast<uint32_t>(t.tv_nsec)}; };
  return Attr{Ino{status.st_ino},
              status.st_mode,
              static_cast<uint32_t>(status.st_nlink),
              status.st_uid,
              status.st_gid,
              status.st_rdev,
              static_cast<uint64_t>(status.st_size),
              static_cast<uint64_t>(status.st_blocks),
              time(status.st_atim),
              time(status.st_mtim),
              time(status.st_ctim)};
}

Result<std::string> list_directory(const char* path) {
  DIR* dir = opendir(path);
  if (dir == nullptr) return Error(errno);
  std::vector<std::string> names;
  for (const dirent* entry; errno = 0, (entry = readdir(dir)) != nullptr;) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  const int error = errno;
  closedir(dir);
  if (error != 0) return Error(error);
  return join_names(std::move(names));
}

Result<std::string> list_xattrs_at(const char* path) {
  std::string list =
      TRY(filled(64 * kKiB, [&](char* into, size_t size) { return llistxattr(path, into, size); }));
  std::ranges::replace(list, '\0', '/');
  std::vector<std::string> names = split_names(list);
  std::erase(names, "security.selinux");  // The machine's doing.
  return join_names(std::move(names));
}

// One operation.
class SystemCall {
 public:
  SystemCall(const std::string& root, const Operation& operation)
      : root_(root), op_(operation), old_umask_(umask(operation.umask)) {}
  ~SystemCall() { umask(old_umask_); }

  Result<std::string> run() {
    path_ = TRY(full_path(op_.path));
    if (op_.verb <= Verb::kRename) {
      TRY(change_names(path_.c_str()));
      return std::string();
    }
    target_ = TRY(attr_at(path_));
    if (op_.verb > Verb::kSync) return inspect(path_.c_str());
    TRY(change_inode(path_.c_str()));
    return std::string();
  }

 private:
  // Checks the directories on the way, so that the kernel has no symbolic link to follow.
  Result<std::string> full_path(const std::string& path) const {
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      if (!TRY(attr_at(root_ + "/" + path.substr(0, end))).is_directory()) return Error(ENOTDIR);
    }
    return root_ + "/" + path;
  }

  Result<UniqueFd> open_target(int flags) const {
    if (!S_ISREG(target_.mode) && !target_.is_directory()) return Error(EINVAL);
    UniqueFd fd(open(path_.c_str(), flags | O_CLOEXEC));
    TRY(checked(fd.get()));
    return fd;
  }

  Status make_unnamed_and_link() const {
    const std::string dir = path_.substr(0, path_.rfind('/'));
    const UniqueFd fd(open(dir.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, op_.mode & ALLPERMS));
    TRY(checked(fd.get()));
    const std::string handle = "/proc/self/fd/" + std::to_string(fd.get());
    return checked(linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW));
  }

  Status copy_contents(int to) const {
    const std::string source = TRY(full_path(op_.other));
    const Attr attr = TRY(attr_at(source));
    if (!S_ISREG(attr.mode)) return Error(attr.is_directory() ? EISDIR : EINVAL);
    const UniqueFd from(open(source.c_str(), O_RDONLY | O_CLOEXEC));
    TRY(checked(from.get()));
    auto from_offset = static_cast<off_t>(op_.other_offset);
    auto to_offset = static_cast<off_t>(op_.offset);
    for (uint64_t left = op_.length; left > 0;) {
      const ssize_t count = copy_file_range(from.get(), &from_offset, to, &to_offset, left, 0);
      if (count <= 0) return checked(count);
      left -= count;
    }
    return {};
  }

  Status change_names(const char* path) const {
    static constexpr std::array<unsigned, 3> kRenameFlags = {0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    switch (op_.verb) {
      case Verb::kMake:
        if (op_.unnamed) return make_unnamed_and_link();
        if (S_ISDIR(op_.mode)) return checked(mkdir(path, op_.mode & ALLPERMS));
        if (S_ISLNK(op_.mode)) return checked(symlink(op_.bytes.c_str(), path));
        return checked(mknod(path, op_.mode, 0));
      case Verb::kLink:
        TRY(attr_at(path_));
        return checked(link(path, TRY(full_path(op_.other)).c_str()));
      case Verb::kUnlink:
        return checked(unlink(path));
      case Verb::kRmdir:
        return checked(rmdir(path));
      default:
        return checked(
            renameat2(AT_FDCWD, path, AT_FDCWD, TRY(full_path(op_.other)).c_str(),
                      kRenameFlags[raw(op_.rename_mode)] | (op_.whiteout ? RENAME_WHITEOUT : 0)));
    }
  }

  Status change_contents() const {
    const UniqueFd fd = TRY(open_target(O_WRONLY));
    const auto offset = static_cast<off_t>(op_.offset);
    const auto length = static_cast<off_t>(op_.length);
    if (op_.verb == Verb::kCopy) return copy_contents(fd.get());
    if (op_.verb == Verb::kTruncate) return checked(ftruncate(fd.get(), length));
    if (op_.verb == Verb::kFallocate) {
      TRY(checked(fallocate(fd.get(), static_cast<int>(op_.mode), offset, length)));
      // Filesystems differ on whether a call that finds nothing to do changes the time.
      const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {0, UTIME_NOW}}};
      const Status dated = checked(futimens(fd.get(), times.data()));
      return dated.code() == EPERM ? Status() : dated;  // Only the owner may.
    }
    const ssize_t written = pwrite(fd.get(), op_.bytes.data(), op_.bytes.size(), offset);
    TRY(checked(written));
    return written == std::ssize(op_.bytes) ? Status() : Error(EMSGSIZE);
  }

  Status change_inode(const char* path) const {
    static constexpr std::array<int, 3> kXattrFlags = {0, XATTR_CREATE, XATTR_REPLACE};
    const std::array<timespec, 2> times = {
        {{op_.atime.seconds, op_.atime.nanoseconds}, {op_.mtime.seconds, op_.mtime.nanoseconds}}};
    switch (op_.verb) {
      case Verb::kChmod:
        return checked(fchmodat(AT_FDCWD, path, op_.mode_for(target_), AT_SYMLINK_NOFOLLOW));
      case Verb::kChown:
        return checked(lchown(path, op_.uid, op_.gid));
      case Verb::kSetTimes:
        return checked(utimensat(AT_FDCWD, path, times.data(), AT_SYMLINK_NOFOLLOW));
      case Verb::kSetXattr:
        return checked(lsetxattr(path, op_.other.c_str(), op_.bytes.data(), op_.bytes.size(),
                                 kXattrFlags[raw(op_.xattr_mode)]));
      case Verb::kRemoveXattr:
        return checked(lremovexattr(path, op_.other.c_str()));
      case Verb::kSync:
        return checked(fsync(TRY(open_target(O_RDONLY)).get()));
      default:
        return change_contents();
    }
  }

  Result<std::string> inspect(const char* path) const {
    switch (op_.verb) {
      case Verb::kStat:
        return describe(target_, op_.precision);
      case Verb::kList:
        if (!target_.is_directory()) return Error(ENOTDIR);
        return list_directory(path);
      case Verb::kRead: {
        if (target_.is_directory()) return Error(EISDIR);
        const UniqueFd fd = TRY(open_target(O_RDONLY));
        return filled(op_.length, [&](char* into, size_t size) {
          return pread(fd.get(), into, size, static_cast<off_t>(op_.offset));
        });
      }
      case Verb::kReadLink:
        return filled(4 * kKiB,
                      [&](char* into, size_t size) { return readlink(path, into, size); });
      case Verb::kGetXattr:
        return filled(64 * kKiB, [&](char* into, size_t size) {
          return lgetxattr(path, op_.other.c_str(), into, size);
        });
      default:
        return list_xattrs_at(path);
    }
  }

  const std::string& root_;
  const Operation& op_;
  const mode_t old_umask_;
  std::string path_;
  Attr target_;
};

}  // namespace

Result<std::string> SyscallExecutor::run(const Operation& operation) {
  return SystemCall(root_, operation).run();
}

}  // namespace bigdir::test
