#include <algorithm>

#include "ops/archive/contents_sender.h"
#include "ops/archive/cpio_links.h"
#include "ops/archive/cpio_sum.h"
#include "ops/archive/format_readers.h"
#include "ops/archive/libarchive_util.h"
#include "ops/bulk/hard_links.h"
#include "ops/bulk/thread_locale.h"

namespace bigdir::ops {
namespace {

// Keeps the latest bytes of a source, to look back at or rewind to, since libarchive reads ahead.
class RewindBuffer final : public ByteSource {
 public:
  explicit RewindBuffer(ByteSource& source) : source_(source) {}

  // Empty if they are too far back.
  std::string_view from(uint64_t offset) const {
    const uint64_t back = end_ - offset;
    return back <= kept_.size() ? std::string_view(kept_).substr(kept_.size() - back) : "";
  }
  void rewind_to(uint64_t offset) { replay_ = from(offset); }
  void stop_keeping() { keeps_ = false; }

 private:
  Result<std::string_view> read_block() override {
    constexpr size_t kMinKeptBytes = kMiB;
    if (!replay_.empty()) return std::exchange(replay_, {});
    const std::string_view block = TRY(source_.next());
    if (!keeps_) return block;
    if (kept_.size() > 4 * kMinKeptBytes) kept_.erase(0, kept_.size() - kMinKeptBytes);
    kept_ += block;
    end_ += block.size();
    return block;
  }

  ByteSource& source_;
  bool keeps_ = true;
  std::string kept_;
  std::string_view replay_;
  uint64_t end_ = 0;
};

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// A negative pax time has a negative fraction, unlike a timespec, and libarchive does not convert.
Time archived_time(int64_t seconds, long nanoseconds) {
  const auto fraction = static_cast<uint32_t>(std::clamp(nanoseconds, 0L, 999'999'999L));
  if (seconds >= 0 || seconds == INT64_MIN || fraction == 0) return {seconds, fraction};
  return {seconds - 1, 1'000'000'000 - fraction};
}

Attr attr_of_entry(archive_entry* entry) {
  Attr attr{.mode = archive_entry_mode(entry),
            .uid = static_cast<uint32_t>(archive_entry_uid(entry)),
            .gid = static_cast<uint32_t>(archive_entry_gid(entry)),
            .device = archive_entry_rdev(entry),
            .size = static_cast<uint64_t>(archive_entry_size(entry)),
            .mtime = archived_time(archive_entry_mtime(entry), archive_entry_mtime_nsec(entry))};
  attr.atime = archive_entry_atime_is_set(entry) == 0
                   ? attr.mtime
                   : archived_time(archive_entry_atime(entry), archive_entry_atime_nsec(entry));
  return attr;
}

class TarCpioReader {
 public:
  TarCpioReader(ByteSource& source, MemberSink& sink, Problems& problems)
      : source_(source), sink_(sink), problems_(problems), cpio_links_(sink) {}

  Status run() {
    TRY(open());
    while (true) {
      archive_entry* entry = nullptr;
      const int result = archive_read_next_header(handle_, &entry);
      if (result == ARCHIVE_EOF) return check_end();
      if (result == ARCHIVE_FATAL || result == ARCHIVE_RETRY) return reader_->error();
      if (!has_format(ARCHIVE_FORMAT_CPIO)) source_.stop_keeping();
      const std::string_view path = text_or_empty(archive_entry_pathname(entry));
      const bool usable = result != ARCHIVE_FAILED && (result == ARCHIVE_OK || !path.empty());
      if (!usable || (result == ARCHIVE_WARN && !is_charset_warning(handle_))) {
        problems_.report(path, archive_error(handle_));
      }
      if (usable) TRY(send(entry, path));
      if (has_format(ARCHIVE_FORMAT_CPIO) && archive_entry_nlink(entry) > 1) TRY(limit_link_list());
    }
  }

 private:
  Status open() {
    handle_ = reader_.emplace(source_).handle();
    if (start_ == 0) archive_read_support_format_tar(handle_);
    archive_read_support_format_cpio(handle_);
    return reader_->open();
  }

  // libarchive keeps a linked list of every cpio member with several links, directories included,
  // and searches it for each one. Reopening the reader empties the list, and avoids quadratic time.
  Status limit_link_list() {
    constexpr uint64_t kMaxListed = 1024;
    if (++listed_ % kMaxListed != 0) return {};
    if (archive_read_data_skip(handle_) != ARCHIVE_OK) return reader_->error();
    start_ += archive_filter_bytes(handle_, 0);
    source_.rewind_to(start_);
    return open();
  }

  bool has_format(int family) const {
    return (archive_format(handle_) & ARCHIVE_FORMAT_BASE_MASK) == family;
  }
  bool has_sums() const { return archive_format(handle_) == ARCHIVE_FORMAT_CPIO_SVR4_CRC; }

  // libarchive accepts a tar that is truncated between two members.
  Status check_end() {
    TRY(source_.failure());
    if (has_format(ARCHIVE_FORMAT_TAR) &&
        archive_filter_bytes(handle_, 0) == archive_read_header_position(handle_)) {
      return Error(Error::kDamage, "the archive is truncated: it has no end mark");
    }
    return cpio_links_.finish();
  }

  Status send(archive_entry* entry, std::string_view path) {
    read_xattrs(entry, xattrs_);
    Member member{.path = path,
                  .attr = attr_of_entry(entry),
                  .target = text_or_empty(archive_entry_symlink(entry)),
                  .link_to = text_or_empty(archive_entry_hardlink(entry)),
                  .xattrs = xattrs_};
    std::string earlier_name;
    if (has_format(ARCHIVE_FORMAT_CPIO)) {
      member.attr.ino = static_cast<Ino>(archive_entry_ino64(entry));
      member.attr.links = archive_entry_nlink(entry);
      member.link_to = earlier_name =
          cpio_names_.earlier_name(archive_entry_dev(entry), member.attr, path);
    }
    if (!S_ISREG(member.attr.mode)) return sink_.add(member);
    if (member.attr.links > 1) {
      return cpio_links_.add(member, [&](Member& file) { return send_with_contents(file); });
    }
    if (member.attr.size == 0 || !member.link_to.empty()) return sink_.add(member);
    TRY(send_with_contents(member));
    return {};
  }

  // False if the file was reported instead.
  Result<bool> send_with_contents(Member& member) {
    std::optional<uint32_t> expected;
    const uint64_t header_offset = start_ + archive_read_header_position(handle_);
    if (has_sums()) expected = CpioSum::in_header(source_.from(header_offset));
    CpioSum sum;
    ContentsSender sender(member, sink_, buffer_);
    int result = ARCHIVE_OK;
    while (true) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      result = archive_read_data_block(handle_, &bytes, &size, &offset);
      if (result != ARCHIVE_OK) break;
      const std::string_view block(static_cast<const char*>(bytes), size);
      if (expected) sum.add(block);
      TRY(sender.take(offset, block));
    }
    if (result == ARCHIVE_EOF && (!has_sums() || expected == sum.value)) {
      TRY(sender.complete());
      return true;
    }
    TRY(sender.abandon());
    if (result == ARCHIVE_FATAL) return reader_->error();
    problems_.report(member.path, result == ARCHIVE_EOF ? Error(EBADMSG, "its checksum is wrong")
                                                        : archive_error(handle_));
    return false;
  }

  RewindBuffer source_;
  std::optional<SourceReader> reader_;
  archive* handle_ = nullptr;
  uint64_t start_ = 0;  // Where `reader_` began.
  uint64_t listed_ = 0;
  MemberSink& sink_;
  Problems& problems_;
  HardLinks cpio_names_;
  CpioLinks cpio_links_;
  std::vector<Xattr> xattrs_;
  std::string buffer_;
};

}  // namespace

Status read_tar_or_cpio(ByteSource& source, MemberSink& sink, Problems& problems) {
  // libarchive normalises the names that it converts, and keeps the bytes of those that it cannot.
  const ThreadLocale locale(Charset::kBytes);
  return TarCpioReader(source, sink, problems).run();
}

}  // namespace bigdir::ops
