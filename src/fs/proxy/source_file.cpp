#include <dirent.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/uio.h>

#include "fs/name.h"
#include "fs/proxy/descriptor.h"
#include "fs/proxy/source_fs.h"

namespace bigdir::proxy {
namespace {

struct flock flock_of(const RangeLock& lock) {
  struct flock result{};
  result.l_type = lock.type == LockType::kShared      ? F_RDLCK
                  : lock.type == LockType::kExclusive ? F_WRLCK
                                                      : F_UNLCK;
  result.l_whence = SEEK_SET;
  result.l_start = static_cast<off_t>(lock.start);
  result.l_len = static_cast<off_t>(lock.length);
  return result;
}

}  // namespace

SourceFile::SourceFile(SourceFs& source, std::string path, UniqueFd fd, int flags)
    : source_(source),
      path_(std::move(path)),
      fd_(std::move(fd)),
      writable_((flags & O_ACCMODE) != O_RDONLY),
      appends_((flags & O_APPEND) != 0) {}

FileId SourceFile::id() const { return source_.ids_.of(fd_.get()); }

Result<SourceAttr> SourceFile::stat(bool revalidate) {
  // An open refreshes the attributes on NFS and SMB, but not on FUSE.
  const int flags = revalidate && source_.type_ == FUSE_SUPER_MAGIC ? AT_STATX_FORCE_SYNC : 0;
  SourceAttr attr;
  TRY(source_.send(SourceCall::kStat, path_,
                   [&] { return source_.stat_at(fd_.get(), "", attr, flags); }));
  return attr;
}

Result<std::shared_ptr<SourceFile>> SourceFile::reopen(int flags) {
  flags &= O_ACCMODE | O_APPEND | O_SYNC | O_TRUNC;
  int fd = -1;
  TRY(source_.send(SourceCall::kOpen, path_, [&] {
    return fd = ::open(path_of_descriptor(fd_.get()).c_str(), flags | O_CLOEXEC);
  }));
  return std::make_shared<SourceFile>(source_, path_, UniqueFd(fd), flags);
}

Result<std::string> SourceFile::read(uint64_t offset, size_t length) {
  std::string bytes(length, '\0');
  size_t filled = 0;
  TRY(source_.send(SourceCall::kRead, path_, [&] {
    ssize_t got = 1;
    while (filled < length && got > 0) {
      got = pread(fd_.get(), &bytes[filled], length - filled, static_cast<off_t>(offset + filled));
      filled += std::max<ssize_t>(got, 0);
    }
    return got;
  }));
  bytes.resize(filled);
  return bytes;
}

Status SourceFile::will_need(uint64_t offset, uint64_t length) {
  return source_.send(SourceCall::kAdvise, path_,
                      [&] { return readahead(fd_.get(), static_cast<off64_t>(offset), length); });
}

// With O_APPEND still set, Linux would ignore an offset.
int SourceFile::stop_appending() {
  if (!appends_) return 0;
  if (fcntl(fd_.get(), F_SETFL, fcntl(fd_.get(), F_GETFL) & ~O_APPEND) != 0) return -1;
  appends_ = false;
  return 0;
}

Result<size_t> SourceFile::write(std::optional<uint64_t> offset, std::string_view bytes) {
  ssize_t written = 0;
  TRY(source_.send(SourceCall::kWrite, path_, [&]() -> int64_t {
    if (offset && stop_appending() != 0) return -1;
    const iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    return written = pwritev2(fd_.get(), &part, 1, static_cast<off_t>(offset.value_or(0)),
                              offset ? 0 : RWF_APPEND);
  }));
  return static_cast<size_t>(written);
}

Result<uint64_t> SourceFile::copy_range(SourceFile& to, const CopyRange& range) {
  ssize_t copied = 0;
  TRY(source_.send(SourceCall::kWrite, to.path_, [&]() -> int64_t {
    if (to.stop_appending() != 0) return -1;
    auto from_offset = static_cast<off64_t>(range.from_offset);
    auto to_offset = static_cast<off64_t>(range.to_offset);
    return copied =
               copy_file_range(fd_.get(), &from_offset, to.fd_.get(), &to_offset, range.length, 0);
  }));
  return static_cast<uint64_t>(copied);
}

Status SourceFile::fallocate(int mode, uint64_t offset, uint64_t length) {
  return source_.send(SourceCall::kWrite, path_, [&] {
    return ::fallocate(fd_.get(), mode, static_cast<off_t>(offset), static_cast<off_t>(length));
  });
}

Result<uint64_t> SourceFile::seek(uint64_t offset, Seek what) {
  off_t found = 0;
  TRY(source_.send(SourceCall::kRead, path_, [&] {
    return found = lseek(fd_.get(), static_cast<off_t>(offset),
                         what == Seek::kData ? SEEK_DATA : SEEK_HOLE);
  }));
  return static_cast<uint64_t>(found);
}

Status SourceFile::sync(bool data_only) {
  return source_.send(SourceCall::kSync, path_,
                      [&] { return data_only ? fdatasync(fd_.get()) : fsync(fd_.get()); });
}

Status SourceFile::flush() {
  return source_.send(SourceCall::kFlush, path_, [&] {
    const int copy = fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? copy : ::close(copy);
  });
}

Result<RangeLock> SourceFile::test_lock(const RangeLock& wanted) {
  struct flock lock = flock_of(wanted);
  TRY(source_.send(SourceCall::kLock, path_, [&] { return fcntl(fd_.get(), F_OFD_GETLK, &lock); }));
  if (lock.l_type == F_UNLCK) return RangeLock{};
  return RangeLock{lock.l_type == F_RDLCK ? LockType::kShared : LockType::kExclusive,
                   static_cast<uint64_t>(lock.l_start), static_cast<uint64_t>(lock.l_len)};
}

Status SourceFile::lock_range(const RangeLock& lock) {
  struct flock wanted = flock_of(lock);
  const Status status = source_.send(SourceCall::kLock, path_,
                                     [&] { return fcntl(fd_.get(), F_OFD_SETLK, &wanted); });
  // POSIX allows either code for a lock that is taken.
  return status.code() == EACCES ? Error(EAGAIN) : status;
}

Status SourceFile::lock_file(LockType type) {
  const int operation = type == LockType::kShared      ? LOCK_SH
                        : type == LockType::kExclusive ? LOCK_EX
                                                       : LOCK_UN;
  return source_.send(SourceCall::kLock, path_,
                      [&] { return flock(fd_.get(), operation | LOCK_NB); });
}

SourceDirectory::SourceDirectory(SourceFs& source, std::string path, UniqueFd fd)
    : file_(source, std::move(path), std::move(fd), O_RDONLY),
      device_(DescriptorInfo(file_.descriptor()).device) {}

Result<std::vector<SourceEntry>> SourceDirectory::read(size_t buffer_bytes) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(buffer_bytes + sizeof(dirent64));
  SourceFs& source = file_.source_;
  std::vector<SourceEntry> entries;
  for (ssize_t length = 1; length > 0 && entries.empty();) {
    TRY(source.send(SourceCall::kReadDirectory, file_.path_, [&] {
      length = syscall(SYS_getdents64, file_.descriptor(), buffer.get(), buffer_bytes);
      // A directory that has been removed is empty.
      return length < 0 && errno == ENOENT ? length = 0 : length;
    }));
    for (ssize_t at = 0; at < length;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (is_dots(name)) continue;
      entries.push_back(
          {std::string(name), source.ids_.number(device_, entry->d_ino), FileType{entry->d_type}});
    }
  }
  source.hook_.filter_entries(entries);
  return entries;
}

Result<SourceAttr> SourceDirectory::stat(const std::string& name) {
  SourceAttr attr;
  TRY(file_.source_.send(SourceCall::kStat, join_path(file_.path_, name), [&] {
    return file_.source_.stat_at(file_.descriptor(), name.c_str(), attr);
  }));
  return attr;
}

}  // namespace bigdir::proxy
