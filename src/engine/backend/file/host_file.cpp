#include "engine/backend/file/host_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/blocking.h"
#include "base/thread_pool.h"
#include "base/unique_fd.h"
#include "engine/backend/file/change_watch.h"
#include "engine/backend/file/host_reader.h"

namespace bigdir {
namespace {

struct flock lock_request(uint64_t lock, PinMode mode, uint64_t count = 1) {
  struct flock request{};
  request.l_type = mode == PinMode::kExclusive ? F_WRLCK
                   : mode == PinMode::kShared  ? F_RDLCK
                                               : F_UNLCK;
  request.l_start = static_cast<off_t>(lock);
  request.l_len = static_cast<off_t>(count);
  return request;
}

Status sync_directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string directory = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  const UniqueFd fd(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A directory may be writable without being readable, and not every filesystem can sync one.
  if (fd.valid() && ::fsync(fd.get()) != 0 && errno != EINVAL) return Error::from_errno("sync");
  return {};
}

// The same file again, with O_DIRECT if the host has that.
UniqueFd reopen_direct(int fd, const std::string& path) {
  const int mode = ::fcntl(fd, F_GETFL) & O_ACCMODE;
  UniqueFd direct(::open(path.c_str(), mode | O_DIRECT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat first{};
  struct stat second{};
  const bool is_same = direct.valid() && ::fstat(fd, &first) == 0 &&
                       ::fstat(direct.get(), &second) == 0 && first.st_dev == second.st_dev &&
                       first.st_ino == second.st_ino;
  return is_same ? std::move(direct) : UniqueFd();
}

auto aligned_sectors(size_t bytes) {
  return std::unique_ptr<char[], decltype(&std::free)>(
      static_cast<char*>(std::aligned_alloc(kSectorBytes, bytes)), std::free);
}

class HostFile final : public Disk {
 public:
  HostFile(std::string path, UniqueFd fd, bool is_new, HostCache cache)
      : path_(std::move(path)),
        fd_(std::make_shared<UniqueFd>(std::move(fd))),
        direct_fd_(reopen_direct(fd_->get(), path_)),
        is_shared_(is_on_shared_filesystem(fd_->get())),
        cache_(cache),
        is_new_(is_new) {}

  ~HostFile() override {
    if (::getpid() != opener_) {
      std::ignore = hints_.release();  // Its thread is the parent's.
      return;
    }
    hints_.reset();
    if (is_new_) ::unlink(path_.c_str());
    // Closing would leave the locks to any child that was forked meanwhile.
    struct flock all = lock_request(0, PinMode::kNone, /*count=*/0);
    ::fcntl(fd_->get(), F_OFD_SETLK, &all);
  }

  Result<size_t> read(uint64_t offset, std::span<char> into) override {
    if (cache_ == HostCache::kNoStreams && into.size() >= kLongBytes) {
      if (const std::optional<uint64_t> start = drop_behind_.passed(offset, into.size())) {
        uncache(*start, kHostRegionBytes);
      }
    }
    return reader_.read(fd_, offset, into);
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    const BlockingScope blocking;
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = TEMP_FAILURE_RETRY(::pwrite(
          fd_->get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done)));
      if (count < 0) return Error::from_errno("write");
      done += count;
    }
    if (bytes.size() >= kLongBytes) {
      // The next sync then has little left to wait for. This is only a hint: without a wait flag it
      // leaves errors for the sync to report.
      hints_->submit([this, offset, length = bytes.size()] {
        ::sync_file_range(fd_->get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                          SYNC_FILE_RANGE_WRITE);
      });
    }
    return {};
  }

  int descriptor() const override { return fd_->get(); }

  Status copy(const SegmentPlace& from, uint64_t offset, uint64_t length) override {
    const BlockingScope blocking;
    auto source = static_cast<off_t>(from.offset);
    auto target = static_cast<off_t>(offset);
    while (length > 0) {
      const ssize_t count = TEMP_FAILURE_RETRY(
          ::copy_file_range(from.descriptor, &source, fd_->get(), &target, length, 0));
      if (count <= 0) return count < 0 ? Error::from_errno("copy") : Error(EIO);
      length -= count;
    }
    return {};
  }

  Status sync() override {
    const BlockingScope blocking;
    if (::fdatasync(fd_->get()) != 0) return Error::from_errno("sync");
    if (missed_sync_error_ != 0) return Error(missed_sync_error_).within("sync");
    if (is_new_) TRY(sync_directory_of(path_));
    is_new_ = false;
    return {};
  }

  void uncache(uint64_t offset, uint64_t length) override {
    ::posix_fadvise(fd_->get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                    POSIX_FADV_DONTNEED);
  }

  void uncache_soon(uint64_t offset, uint64_t length) override {
    hints_->submit([this, offset, length] { uncache(offset, length); }, ThreadPool::kHigh);
  }

  bool is_shared() const override { return is_shared_; }

  Result<size_t> read_direct(uint64_t offset, std::span<char> into) override {
    const BlockingScope blocking;
    if (!direct_fd_.valid()) uncache(0, kMinSegmentBytes);
    const auto buffer = aligned_sectors(into.size());
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(direct_fd(), buffer.get(), into.size(), static_cast<off_t>(offset)));
    if (count < 0) return Error::from_errno("read");
    std::copy_n(buffer.get(), count, into.begin());
    return count;
  }

  Status write_direct(uint64_t offset, std::string_view bytes) override {
    const BlockingScope blocking;
    const auto buffer = aligned_sectors(bytes.size());
    bytes.copy(buffer.get(), bytes.size());
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pwrite(direct_fd(), buffer.get(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) return Error::from_errno("write");
    if (std::cmp_less(count, bytes.size())) return Error(ENOSPC);
    // Some clients queue even direct writes.
    if (::fdatasync(direct_fd()) == 0) return {};
    // An error is reported to a descriptor only once, and this one may concern the volume's data.
    if (!direct_fd_.valid()) missed_sync_error_ = errno;
    return Error::from_errno("sync");
  }

  void wait_for_change() override {
    if (!is_shared_) watch_.wait();
  }
  void cancel_waiting() override { watch_.cancel(); }

  void revalidate() override {
    const BlockingScope blocking;
    // Only at an open does sshfs pass its own cache of attributes.
    const UniqueFd again = reopen_direct(fd_->get(), path_);
    struct statx status{};
    ::statx(fd_->get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status);
    uncache(0, 0);
  }

  Status allocate(uint64_t offset, uint64_t length) override {
    const BlockingScope blocking;
    if (change_space(0, offset, length)) return {};
    if (errno != EOPNOTSUPP) return Error::from_errno("reserve space");
    // This host cannot promise space. Keeping well clear of its end is the next best thing.
    constexpr uint64_t kMarginBytes = 256 * kMiB;
    if (TRY(free_bytes()) < length + kMarginBytes) return Error(ENOSPC);
    return {};
  }

  Status punch(uint64_t offset, uint64_t length) override {
    const BlockingScope blocking;
    if (change_space(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length)) return {};
    return Error::from_errno("release space");
  }

  Status truncate(uint64_t size) override {
    const BlockingScope blocking;
    if (::ftruncate(fd_->get(), static_cast<off_t>(size)) != 0)
      return Error::from_errno("truncate");
    return {};
  }

  Result<uint64_t> size() override {
    struct stat status{};
    if (::fstat(fd_->get(), &status) != 0) return Error::from_errno("stat");
    return status.st_size;
  }

  Result<uint64_t> free_bytes() override {
    const BlockingScope blocking;
    struct statvfs status{};
    if (::fstatvfs(fd_->get(), &status) != 0) return Error::from_errno("statfs");
    // Some hosts, such as ramfs, do not count their space.
    if (status.f_blocks == 0) return kMiB * kGiB;
    return status.f_bavail * status.f_frsize;
  }

  Result<bool> try_lock(uint64_t lock, PinMode mode) override {
    struct flock request = lock_request(lock, mode);
    if (::fcntl(fd_->get(), F_OFD_SETLK, &request) == 0) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    return Error::from_errno("lock");
  }

  Result<std::optional<uint64_t>> find_lock(uint64_t first, uint64_t count) override {
    struct flock request = lock_request(first, PinMode::kExclusive, count);
    if (::fcntl(fd_->get(), F_OFD_GETLK, &request) != 0) return Error::from_errno("lock");
    if (request.l_type == F_UNLCK) return std::nullopt;
    return std::optional<uint64_t>(request.l_start);
  }

 private:
  int direct_fd() const { return direct_fd_.valid() ? direct_fd_.get() : fd_->get(); }

  bool change_space(int mode, uint64_t offset, uint64_t length) {
    return TEMP_FAILURE_RETRY(::fallocate(fd_->get(), mode, static_cast<off_t>(offset),
                                          static_cast<off_t>(length))) == 0;
  }

  const std::string path_;
  const std::shared_ptr<const UniqueFd> fd_;
  const UniqueFd direct_fd_;
  const bool is_shared_;
  const pid_t opener_ = ::getpid();
  const HostCache cache_;
  ChangeWatch watch_{fd_->get()};
  HostReader reader_{is_shared_};
  DropBehind drop_behind_;
  bool is_new_;
  std::atomic<int> missed_sync_error_ = 0;
  // Hints would cost the thread that writes a stream a third of its time.
  std::unique_ptr<ThreadPool> hints_ = std::make_unique<ThreadPool>("bigdir-hints", 1);
};

}  // namespace

Result<std::unique_ptr<Disk>> open_host_file(const std::string& path, bool writable,
                                             HostCache cache) {
  // Without O_NONBLOCK, opening a FIFO by mistake would hang.
  UniqueFd fd(
      ::open(path.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status{};
  if (!fd.valid() || ::fstat(fd.get(), &status) != 0) return Error::from_errno(path);
  if (!S_ISREG(status.st_mode)) {
    return Error(EINVAL, path + ": not a bigdir volume: not a regular file");
  }
  if (::fcntl(fd.get(), F_SETFL, 0) != 0) return Error::from_errno(path);
  return std::make_unique<HostFile>(path, std::move(fd), /*is_new=*/false, cache);
}

Result<std::unique_ptr<Disk>> create_host_file(const std::string& path) {
  // Whoever can read the volume can read every file in it, whatever their modes.
  UniqueFd fd(::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd.valid()) return Error::from_errno(path);
  return std::make_unique<HostFile>(path, std::move(fd), /*is_new=*/true, HostCache::kAll);
}

}  // namespace bigdir
