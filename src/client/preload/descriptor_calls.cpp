// Calls on the contents of an open file, and on its descriptor.

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <algorithm>

#include "client/preload/calls.h"
#include "client/preload/listings.h"
#include "client/preload/routes.h"
#include "client/preload/spares.h"
#include "client/preload/state_lock.h"

namespace bigdir::preload {
namespace {

using bypass::kMaxDataBytes;

// The kernel cuts a longer transfer short, and refuses one that would pass the largest offset.
constexpr uint64_t kMaxTransferBytes = 1 << 30;
constexpr uint64_t kMaxOffset = uint64_t{1} << 62;

// A call on a placeholder.
class FileCall {
 public:
  FileCall(const Call& call, File& file)
      : call_(call), fd_(call.fd(0)), file_(file), connection_(*file.connection) {}

  Outcome run() {
    const auto& args = call_.args;
    uint64_t offset = args[3];
    if (file_.is_only_a_place() && call_.number != SYS_dup && call_.number != SYS_fcntl)
      return std::nullopt;
    switch (call_.number) {
        // clang-format off
      case SYS_read:      return read(call_.pointer(1), args[2], file_.offset);
      case SYS_pread64:   return read(call_.pointer(1), args[2], offset);
      case SYS_write:     return write(call_.pointer(1), args[2], file_.offset);
      case SYS_pwrite64:  return write(call_.pointer(1), args[2], offset);
      case SYS_writev:    return gather(call_.pointer<iovec>(1), args[2]);
      case SYS_lseek:     return seek(args[1], call_.fd(2));
      case SYS_ftruncate: return truncate(args[1]);
      case SYS_fsync:
      case SYS_fdatasync: return has_threads ? Outcome() : ask({.op = Op::kSync});
      case SYS_fadvise64: return args[2] >= 0 && call_.fd(3) >= 0 && call_.fd(3) <= POSIX_FADV_NOREUSE ? local(0) : Outcome();
      case SYS_dup:       return duplicate(0, /*closes=*/false);
      case SYS_fcntl:     return control(call_.fd(1), call_.fd(2));
      case SYS_ioctl:     return device_control(static_cast<unsigned>(args[1]));
        // clang-format on
      case SYS_getdents64:
        if (!file_.is_directory()) return std::nullopt;
        return list_directory(file_, file_.offset, call_.pointer(1),
                              static_cast<unsigned>(args[2]));
      default:
        return std::nullopt;
    }
  }

 private:
  bool can(int access, uint64_t bytes, uint64_t offset) const {
    const int mode = file_.flags & O_ACCMODE;
    return (mode == access || mode == O_RDWR) && !file_.is_directory() && bytes > 0 &&
           bytes <= kMaxTransferBytes && offset < kMaxOffset;
  }
  bool appends() const { return (file_.flags & O_APPEND) != 0; }
  bool has_fresh_stat() const { return file_.stat_epoch == connection_.epoch(); }

  Outcome local(long result) {
    connection_.count_local_call();
    return result;
  }
  Outcome ask(Request request) {
    request.handle = file_.handle();
    reply_ = &connection_.call(request);
    return reply_->is_declined ? Outcome() : reply_->result;
  }
  Outcome bad_pointer() {
    connection_.count_fallback(Fallback::kBadPointer);
    return std::nullopt;
  }

  Outcome read(char* buffer, uint64_t room, uint64_t& offset) {
    if (!can(O_RDONLY, room, offset)) return std::nullopt;
    const char* contents = connection_.contents_of(file_.handle());
    if (has_fresh_stat() && (contents != nullptr || offset >= file_.stat.size)) {
      const uint64_t count = std::min(room, file_.stat.size - std::min(offset, file_.stat.size));
      if (count > 0 && !bigdir_copy(buffer, contents + offset, count)) return bad_pointer();
      offset += count;
      return local(count);
    }
    return in_pieces(room, [&](uint64_t done, uint64_t length) -> Outcome {
      const Outcome count = ask({.op = Op::kRead, .offset = offset, .length = length});
      if (count <= 0) return count;
      if (!bigdir_copy(buffer + done, connection_.data(), *count)) return bad_pointer();
      offset += *count;
      return count;
    });
  }

  Outcome write(const char* bytes, uint64_t size, uint64_t& offset) {
    // Nothing may come between the pieces of an append.
    if (!can(O_WRONLY, size, offset) || (appends() && size > kMaxDataBytes)) return std::nullopt;
    if (const long failure = connection_.take_failure(file_.stat.ino)) return failure;
    return in_pieces(size, [&](uint64_t done, uint64_t length) {
      return write_piece(length, offset,
                         [&](char* to) { return bigdir_copy(to, bytes + done, length); });
    });
  }

  Outcome gather(const iovec* parts, uint64_t count) {
    // Gives the size, and with a place copies `limit` bytes there.
    const auto walk = [&](char* to, uint64_t limit) -> std::optional<uint64_t> {
      uint64_t size = 0;
      for (uint64_t i = 0; i < count; ++i) {
        iovec part{};
        if (count > UIO_MAXIOV || !load(part, &parts[i]) || part.iov_len > limit - size ||
            (to != nullptr && !bigdir_copy(to + size, part.iov_base, part.iov_len))) {
          return std::nullopt;
        }
        size += part.iov_len;
      }
      return size;
    };
    const uint64_t size = walk(nullptr, kMaxDataBytes).value_or(0);
    if (!can(O_WRONLY, size, file_.offset)) return std::nullopt;
    if (const long failure = connection_.take_failure(file_.stat.ino)) return failure;
    return write_piece(size, file_.offset, [&](char* to) { return walk(to, size) == size; });
  }

  template <class Fill>
  Outcome write_piece(uint64_t length, uint64_t& offset, Fill fill) {
    Request request{.op = Op::kWrite, .handle = file_.handle(), .offset = offset, .length = length};
    const std::optional<uint64_t> start =
        appends() ? connection_.leased_size(file_.handle()) : offset;
    request.offset = start.value_or(offset);
    if (start && connection_.post(request, fill)) return offset = *start + length, length;

    if (!fill(connection_.data())) return bad_pointer();
    request.flags = file_.flags;
    const Outcome count = ask(request);
    if (count > 0) offset = reply_->offset;
    return count;
  }

  // As the kernel does, it reports what was done and leaves an error to the next call.
  template <class Piece>
  Outcome in_pieces(uint64_t size, Piece piece) {
    uint64_t done = 0;
    while (done < size) {
      const uint64_t length = std::min<uint64_t>(size - done, kMaxDataBytes);
      const Outcome count = piece(done, length);
      if (count <= 0) return done > 0 ? done : count;
      done += *count;
      if (static_cast<uint64_t>(*count) < length) break;
    }
    return done;
  }

  Outcome seek(long distance, int whence) {
    uint64_t start = whence == SEEK_CUR ? file_.offset : 0;
    if (whence == SEEK_END && !file_.is_directory()) {
      const auto size =
          has_fresh_stat() ? file_.stat.size : connection_.leased_size(file_.handle());
      if (!size && ask({.op = Op::kStat}) != 0) return std::nullopt;
      start = size ? *size : reply_->stat.size;
    } else if (whence != SEEK_SET && whence != SEEK_CUR) {
      return std::nullopt;
    }
    if (start + distance >= kMaxOffset) return std::nullopt;
    return local(file_.offset = start + distance);
  }

  Outcome truncate(uint64_t size) {
    return can(O_WRONLY, 1, size) ? ask({.op = Op::kTruncate, .length = size}) : Outcome();
  }

  Outcome duplicate(int lowest, bool closes) {
    if (!has_threads) has_free_number = false;
    close_spares();
    const long copy = sys(SYS_fcntl, fd_, F_DUPFD_CLOEXEC, lowest);
    if (copy >= kMaxDescriptors) return sys(SYS_close, copy), Outcome();
    if (copy >= 0) add_descriptor(static_cast<int>(copy), file_, closes);
    return local(copy);
  }

  Outcome control(int command, int argument) {
    constexpr int kSettable = O_APPEND | O_NONBLOCK;
    switch (command) {
      case F_DUPFD:
      case F_DUPFD_CLOEXEC:
        return duplicate(argument, command == F_DUPFD_CLOEXEC);
      case F_GETFD:
        return local(closes_on_exec(fd_) ? FD_CLOEXEC : 0);
      case F_SETFD:
        closes_on_exec(fd_) = (argument & FD_CLOEXEC) != 0;
        return local(0);
      case F_GETFL:
        return local(file_.flags);
      case F_SETFL:
        if ((argument & (O_ASYNC | O_DIRECT | O_NOATIME)) != 0 || file_.is_only_a_place())
          return std::nullopt;
        file_.flags = (file_.flags & ~kSettable) | (argument & kSettable);
        return local(0);
      default:
        return std::nullopt;
    }
  }

  Outcome device_control(unsigned command) {
    if (command == FIOCLEX || command == FIONCLEX) return control(F_SETFD, command == FIOCLEX);
    if (command == TCGETS || command == TIOCGWINSZ) return local(-ENOTTY);
    if (command != FICLONE || !can(O_WRONLY, 1, 0) || appends()) return std::nullopt;
    // cp tries this first.
    const File* source = file_at(call_.fd(2));
    if (source != nullptr && source->is_regular() && (source->flags & O_ACCMODE) != O_WRONLY) {
      return local(source->connection->mount().minor == connection_.mount().minor ? -EOPNOTSUPP
                                                                                  : -EXDEV);
    }
    return source == nullptr && is_readable_elsewhere(call_.fd(2)) ? local(-EXDEV) : Outcome();
  }

 public:
  // Whether `fd` is a regular file, not in any FUSE mount, that can be read.
  static bool is_readable_elsewhere(int fd) {
    struct stat status;
    struct statfs filesystem;
    const long flags = sys(SYS_fcntl, fd, F_GETFL);
    return flags >= 0 && (flags & (O_PATH | O_WRONLY)) == 0 && sys(SYS_fstat, fd, &status) == 0 &&
           S_ISREG(status.st_mode) && sys(SYS_fstatfs, fd, &filesystem) == 0 &&
           filesystem.f_type != FUSE_SUPER_MAGIC;
  }

 private:
  const Call& call_;
  const int fd_;
  File& file_;
  Connection& connection_;
  const Reply* reply_ = nullptr;
};

// Only at the files' own offsets, as cp does it.
Outcome copy_range(const Call& call) {
  const StateLock lock;
  File* from = file_at(call.fd(0));
  File* to = file_at(call.fd(2));
  const auto is_regular_for = [](const File* file, int not_for) {
    return file != nullptr && file->is_connected() && file->is_regular() &&
           (file->flags & O_ACCMODE) != not_for;
  };
  if (call.args[1] != 0 || call.args[3] != 0 || call.args[4] == 0 || call.fd(5) != 0 ||
      !is_regular_for(to, O_RDONLY) || (to->flags & O_APPEND) != 0) {
    return std::nullopt;
  }
  if (from == nullptr) return FileCall::is_readable_elsewhere(call.fd(0)) ? -EXDEV : Outcome();
  if (!is_regular_for(from, O_WRONLY) || from->connection != to->connection) return std::nullopt;
  const Reply& reply =
      to->connection->call({.op = Op::kCopy,
                            .handle = from->handle(),
                            .other = to->handle(),
                            .offset = from->offset,
                            .length = std::min<uint64_t>(call.args[4], kMaxTransferBytes),
                            .other_offset = to->offset});
  if (reply.is_declined) return std::nullopt;
  from->offset += std::max<int64_t>(reply.result, 0);
  to->offset += std::max<int64_t>(reply.result, 0);
  return reply.result;
}

// The kernel has the directory open, but would not keep the attributes that come with the names.
// It starts the listing itself, since only that tells the server of a rewind.
Outcome continue_listing(const Call& call) {
  const int fd = call.fd(0);
  const StateLock lock(StateLock::Wait::kBriefly);
  File* anchor = lock.is_held() ? anchor_of(fd) : nullptr;
  const long start = anchor != nullptr ? sys(SYS_lseek, fd, 0, SEEK_CUR) : 0;
  if (start <= 0) return std::nullopt;
  uint64_t offset = start;
  const Outcome bytes =
      list_directory(*anchor, offset, call.pointer(1), static_cast<unsigned>(call.args[2]));
  if (bytes > 0) sys(SYS_lseek, fd, offset, SEEK_SET);
  return bytes;
}

long close_file(int fd, File& file) {
  long failure = 0;
  if (file.is_connected()) {
    file.connection->count_local_call();
    file.connection->confirm_posts(file.handle());
    failure = file.connection->take_failure(file.stat.ino);
  }
  const uint32_t anchor = file.anchor;
  forget_descriptor(fd);
  if (!has_threads && is_held_open(anchor) && keep_as_spare(fd, anchor)) return failure;
  if (!has_threads) has_free_number = true;
  close_placeholder(fd);
  return failure;
}

}  // namespace

Outcome try_descriptor_call(const Call& call) {
  const int fd = call.fd(0);
  if (call.number == SYS_copy_file_range && is_placeholder(call.fd(2))) return copy_range(call);
  if (call.number == SYS_getdents64 && base_of(fd) == Base::kHasRoute)
    return continue_listing(call);
  if (!is_placeholder(fd)) return std::nullopt;
  const StateLock lock;
  File* file = file_at(fd);
  if (file == nullptr) return std::nullopt;
  if (call.number == SYS_close) return close_file(fd, *file);
  return file->is_connected() ? FileCall(call, *file).run() : Outcome();
}

}  // namespace bigdir::preload
