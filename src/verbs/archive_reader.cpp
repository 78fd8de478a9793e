#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "fs/bulk.h"
#include "verbs/archive.h"
#include "verbs/archive_parts.h"
#include "verbs/cpio_links.h"
#include "verbs/thread_locale.h"

namespace bigdir::verbs {
namespace {

// The bytes of an archive. Waiting for them never keeps the sink from ending the stream.
class ArchiveInput {
 public:
  ArchiveInput(int fd, MemberSink& sink, uint64_t& position)
      : fd_(fd), sink_(sink), position_(position) {}

  // Reads enough to tell.
  Result<bool> is_zip() {
    for (size_t count = 1; count > 0 && waiting_ < 2; waiting_ += count) {
      count = TRY(read_into(std::span(buffer_).subspan(waiting_)));
    }
    return waiting_ >= 2 && buffer_.starts_with("PK");
  }

  void attach(archive* handle, bool seeks) {
    archive_read_set_callback_data(handle, this);
    archive_read_set_read_callback(handle, [](archive*, void* self, const void** bytes) {
      return static_cast<ArchiveInput*>(self)->next_block(bytes);
    });
    // The directory at the end of a zip has the modes, and can be reached only in a whole file.
    if (!seeks || ::lseek(fd_, 0, SEEK_CUR) != static_cast<off_t>(waiting_)) return;
    archive_read_set_seek_callback(handle, [](archive*, void* self, la_int64_t offset, int whence) {
      auto& input = *static_cast<ArchiveInput*>(self);
      const off_t reached = ::lseek(input.fd_, offset, whence);
      input.position_ = reached;
      return reached < 0 ? la_int64_t{ARCHIVE_FATAL} : reached;
    });
  }

  // A writer may still be padding the archive, and would die of a closed pipe.
  Status drain() {
    if (::lseek(fd_, 0, SEEK_CUR) >= 0) return {};
    while (TRY(read_into(buffer_)) > 0) {
    }
    return {};
  }

  const Status& failure() const { return failure_; }
  bool at_end() const { return at_end_; }

 private:
  la_ssize_t next_block(const void** bytes) {
    *bytes = buffer_.data();
    const Result<size_t> count = waiting_ > 0 ? std::exchange(waiting_, 0) : read_into(buffer_);
    if (!count.ok()) failure_ = count.error();
    return count.ok() ? static_cast<la_ssize_t>(*count) : ARCHIVE_FATAL;
  }

  Result<size_t> read_into(std::span<char> into) {
    constexpr int kPulseMilliseconds = 100;
    while (true) {
      TRY(sink_.pulse());
      pollfd readable{.fd = fd_, .events = POLLIN};
      if (::poll(&readable, 1, kPulseMilliseconds) <= 0) continue;
      const ssize_t count = ::read(fd_, into.data(), into.size());
      if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (count < 0) return Error(errno);
      drop_behind(count);
      position_ += count;
      at_end_ = count == 0;
      return count;
    }
  }

  // A large archive is read once. Its pages are better reused than left to push others out.
  void drop_behind(uint64_t count) const {
    constexpr uint64_t kStretchBytes = 32 * kMiB;
    constexpr uint64_t kKeptStretches = 4;
    const uint64_t stretch = position_ / kStretchBytes;
    if (stretch < kKeptStretches || (position_ + count) / kStretchBytes == stretch) return;
    ::posix_fadvise(fd_, static_cast<off_t>(stretch * kStretchBytes), kStretchBytes,
                    POSIX_FADV_DONTNEED);
  }

  const int fd_;
  MemberSink& sink_;
  uint64_t& position_;
  std::string buffer_ = std::string(256 * kKiB, '\0');
  size_t waiting_ = 0;  // Read into the buffer, and not yet passed on.
  bool at_end_ = false;
  Status failure_;
};

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

Time archived_time(int64_t seconds, long nanoseconds) {
  return {seconds, static_cast<uint32_t>(std::clamp(nanoseconds, 0L, 999'999'999L))};
}

class ArchiveReader {
 public:
  ArchiveReader(ArchiveInput& input, MemberSink& sink, Problems& problems)
      : input_(input), sink_(sink), problems_(problems), cpio_links_(sink) {}
  ~ArchiveReader() { archive_read_free(handle_); }

  Status run(bool is_zip) {
    archive_read_support_filter_all(handle_);
    archive_read_support_format_tar(handle_);
    archive_read_support_format_cpio(handle_);
    archive_read_support_format_zip(handle_);
    input_.attach(handle_, is_zip);
    if (archive_read_open1(handle_) != ARCHIVE_OK) {
      TRY(input_.failure());
      return archive_error(handle_).within("not a whole tar, zip or cpio archive");
    }
    while (true) {
      archive_entry* entry = nullptr;
      const int result = archive_read_next_header(handle_, &entry);
      if (result == ARCHIVE_EOF) return check_end();
      if (result == ARCHIVE_FATAL || result == ARCHIVE_RETRY) return fatal_error();
      const std::string_view path = text_or_empty(archive_entry_pathname(entry));
      const bool usable = result != ARCHIVE_FAILED && (result == ARCHIVE_OK || !path.empty());
      if (!usable || (result == ARCHIVE_WARN && !is_charset_warning(handle_))) {
        problems_.report(path, archive_error(handle_));
      }
      if (usable) TRY(send(entry, path));
    }
  }

 private:
  bool has_format(int family) const {
    return (archive_format(handle_) & ARCHIVE_FORMAT_BASE_MASK) == family;
  }

  // libarchive does not mind a tar that stops between two members.
  Status check_end() {
    TRY(input_.failure());
    if (has_format(ARCHIVE_FORMAT_TAR) &&
        archive_filter_bytes(handle_, 0) == archive_read_header_position(handle_)) {
      return Error(EBADMSG, "the archive is truncated: it has no end mark");
    }
    TRY(cpio_links_.finish());
    return input_.drain();
  }

  Error fatal_error() {
    if (!input_.failure().ok()) return input_.failure().error();
    return archive_error(handle_).within(input_.at_end() ? "the archive is truncated"
                                                         : "the archive is damaged");
  }

  Attr attr_of(archive_entry* entry) const {
    Attr attr{.mode = archive_entry_mode(entry),
              .uid = static_cast<uint32_t>(archive_entry_uid(entry)),
              .gid = static_cast<uint32_t>(archive_entry_gid(entry)),
              .device = archive_entry_rdev(entry),
              .size = static_cast<uint64_t>(archive_entry_size(entry)),
              .mtime = archived_time(archive_entry_mtime(entry), archive_entry_mtime_nsec(entry))};
    attr.atime = archive_entry_atime_is_set(entry) == 0
                     ? attr.mtime
                     : archived_time(archive_entry_atime(entry), archive_entry_atime_nsec(entry));
    // A zip need not name an owner, and libarchive then says root.
    if (attr.uid == 0 && attr.gid == 0 && has_format(ARCHIVE_FORMAT_ZIP)) {
      attr.uid = ::geteuid();
      attr.gid = ::getegid();
    }
    return attr;
  }

  Status send(archive_entry* entry, std::string_view path) {
    read_xattrs(entry, xattrs_);
    Member member{.path = path,
                  .attr = attr_of(entry),
                  .target = text_or_empty(archive_entry_symlink(entry)),
                  .same_as = text_or_empty(archive_entry_hardlink(entry)),
                  .xattrs = xattrs_};
    if (!S_ISREG(member.attr.mode)) return sink_.add(member);
    if (const uint64_t names = archive_entry_nlink(entry);
        names > 1 && has_format(ARCHIVE_FORMAT_CPIO)) {
      return cpio_links_.add(member, names, [&](Member& file) { return send_with_contents(file); });
    }
    const bool is_empty = archive_entry_size_is_set(entry) != 0 && member.attr.size == 0;
    return is_empty || !member.same_as.empty() ? sink_.add(member) : send_with_contents(member);
  }

  Status send_with_contents(Member& member) {
    // Contents are gathered for as long as the file may turn out to be small.
    gathered_.clear();
    uint64_t end = 0;
    while (true) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int result = archive_read_data_block(handle_, &bytes, &size, &offset);
      if (result == ARCHIVE_EOF) break;
      if (result != ARCHIVE_OK) return give_up(member, result);
      const std::string_view block(static_cast<const char*>(bytes), size);
      if (block.empty()) continue;
      const bool fits = static_cast<uint64_t>(offset) == end && end + size <= kSmallFileBytes;
      end = offset + size;
      if (fits && !member.streamed) {
        gathered_ += block;
        continue;
      }
      TRY(start_streaming(member));
      TRY(sink_.write(offset, block));
    }
    if (member.streamed || end < member.attr.size) {
      TRY(start_streaming(member));
      return sink_.end_contents(std::max(end, member.attr.size));
    }
    member.contents = gathered_;
    return sink_.add(member);
  }

  Status start_streaming(Member& member) {
    if (std::exchange(member.streamed, true)) return {};
    TRY(sink_.add(member));
    return gathered_.empty() ? Status() : sink_.write(0, gathered_);
  }

  Status give_up(const Member& member, int result) {
    if (member.streamed) TRY(sink_.end_contents(std::nullopt));
    if (result == ARCHIVE_FATAL) return fatal_error();
    problems_.report(member.path, archive_error(handle_));
    return {};
  }

  ArchiveInput& input_;
  MemberSink& sink_;
  Problems& problems_;
  CpioLinks cpio_links_;
  archive* const handle_ = archive_read_new();
  std::vector<Xattr> xattrs_;
  std::string gathered_;
};

}  // namespace

Status read_archive(int fd, MemberSink& sink, Problems& problems, uint64_t& position) {
  ArchiveInput input(fd, sink, position);
  const bool is_zip = TRY(input.is_zip());
  // libarchive normalises the names that it converts, and keeps the bytes of those that it cannot.
  // From a zip, though, it drops them.
  const ThreadLocale locale(is_zip ? Charset::kUtf8 : Charset::kBytes);
  return ArchiveReader(input, sink, problems).run(is_zip);
}

}  // namespace bigdir::verbs
