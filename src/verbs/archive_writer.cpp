#include "verbs/archive.h"
#include "verbs/archive_parts.h"
#include "verbs/host_io.h"
#include "verbs/thread_locale.h"

namespace bigdir::verbs {
namespace {

constexpr std::pair<std::string_view, ArchiveFormat> kArchiveEndings[] = {
    {".tar", {}},
    {".tar.gz", {.compression = Compression::kGzip}},
    {".tgz", {.compression = Compression::kGzip}},
    {".tar.bz2", {.compression = Compression::kBzip2}},
    {".tar.xz", {.compression = Compression::kXz}},
    {".tar.zst", {.compression = Compression::kZstd}},
    {".zip", {.container = Container::kZip}},
    {".cpio", {.container = Container::kCpio}},
};

// In the order of the enumerations.
constexpr int kContainerCodes[] = {ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE, ARCHIVE_FORMAT_ZIP,
                                   ARCHIVE_FORMAT_CPIO_SVR4_NOCRC};
constexpr int kCompressionCodes[] = {ARCHIVE_FILTER_NONE, ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2,
                                     ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_ZSTD};

constexpr int kArchiveBlockBytes = 256 * kKiB;

class ArchiveWriter final : public TreeWriter {
 public:
  ArchiveWriter(int fd, ArchiveFormat format, std::string top_name, Problems& problems)
      : fd_(fd), format_(format), top_name_(std::move(top_name)), problems_(problems) {}

  ~ArchiveWriter() override {
    // An archive that was cut short must not get the end of a whole one.
    failure_ = Error(ECANCELED);
    archive_write_close(handle_);  // After a failure, freeing alone would leak its buffers.
    archive_write_free(handle_);
    archive_entry_free(entry_);
  }

  Status open() {
    TRY(check(archive_write_set_format(handle_, kContainerCodes[raw(format_.container)])));
    TRY(check(archive_write_add_filter(handle_, kCompressionCodes[raw(format_.compression)])));
    if (format_.container == Container::kPax) {
      // GNU tar warns of each attribute in libarchive's own form.
      TRY(check(archive_write_set_format_option(handle_, "pax", "xattrheader", "SCHILY")));
    }
    archive_write_set_bytes_per_block(handle_, kArchiveBlockBytes);
    archive_write_set_bytes_in_last_block(handle_, 1);
    return check(archive_write_open(handle_, this, nullptr, write_block, nullptr));
  }

  Status add(const Member& member) override {
    if (member.path.empty() && member.attr.is_directory()) return {};
    const ThreadLocale locale(Charset::kUtf8);
    describe(member);
    const int result = archive_write_header(handle_, entry_);
    if (result == ARCHIVE_FATAL) return check(result);
    if (result == ARCHIVE_FAILED || (result == ARCHIVE_WARN && !is_charset_warning(handle_))) {
      problems_.report(member.path, archive_error(handle_));
    }
    refused_ = result == ARCHIVE_FAILED;
    size_ = member.attr.size;
    written_ = 0;
    return append(member.contents);
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    TRY(skip_to(offset));
    return append(bytes);
  }

  // The header has promised a size, so a file that broke off is filled up.
  Status end_contents(std::optional<uint64_t> /*size*/) override { return skip_to(size_); }

  Status finish() override { return check(archive_write_close(handle_)); }

 private:
  static la_ssize_t write_block(archive* /*handle*/, void* self, const void* bytes, size_t size) {
    auto& writer = *static_cast<ArchiveWriter*>(self);
    if (writer.failure_.ok()) {
      writer.failure_ = write_all(writer.fd_, {static_cast<const char*>(bytes), size});
    }
    return writer.failure_.ok() ? static_cast<la_ssize_t>(size) : -1;
  }

  Status check(la_ssize_t result) {
    TRY(failure_);
    return result >= ARCHIVE_WARN ? Status() : archive_error(handle_);
  }

  const char* terminated(std::string_view text) { return text_.assign(text).c_str(); }

  void describe(const Member& member) {
    const Attr& attr = member.attr;
    archive_entry_clear(entry_);
    archive_entry_copy_pathname(entry_, terminated(member.path.empty() ? top_name_ : member.path));
    archive_entry_set_mode(entry_, attr.mode);
    archive_entry_set_uid(entry_, attr.uid);
    archive_entry_set_gid(entry_, attr.gid);
    archive_entry_set_mtime(entry_, attr.mtime.seconds, attr.mtime.nanoseconds);
    if (attr.atime != attr.mtime) {
      archive_entry_set_atime(entry_, attr.atime.seconds, attr.atime.nanoseconds);
    }
    archive_entry_set_rdev(entry_, attr.device);
    if (!format_.keeps_hard_links()) archive_entry_set_nlink(entry_, 1);
    const bool has_contents = S_ISREG(attr.mode) && member.same_as.empty();
    archive_entry_set_size(entry_, has_contents ? static_cast<la_int64_t>(attr.size) : 0);
    if (!member.same_as.empty()) {
      archive_entry_copy_hardlink(entry_, terminated(member.same_as));
    } else if (S_ISLNK(attr.mode)) {
      archive_entry_copy_symlink(entry_, terminated(member.target));
    }
    write_xattrs(entry_, member.xattrs);
    if (!member.extents) return;
    const auto add_extent = [&](uint64_t offset, uint64_t length) {
      archive_entry_sparse_add_entry(entry_, static_cast<la_int64_t>(offset),
                                     static_cast<la_int64_t>(length));
    };
    for (const auto& [offset, length] : *member.extents) add_extent(offset, length);
    if (member.extents->empty()) add_extent(attr.size, 0);
  }

  Status append(std::string_view bytes) {
    if (refused_ || bytes.empty()) return {};
    written_ += bytes.size();
    return check(archive_write_data(handle_, bytes.data(), bytes.size()));
  }

  // libarchive wants a hole's zeros even where it leaves them out.
  Status skip_to(uint64_t offset) {
    if (refused_ || offset <= written_) return {};
    return write_zeros(offset - written_, [&](std::string_view zeros) { return append(zeros); });
  }

  const int fd_;
  const ArchiveFormat format_;
  const std::string top_name_;
  Problems& problems_;
  archive* const handle_ = archive_write_new();
  archive_entry* const entry_ = archive_entry_new();
  Status failure_;
  std::string text_;

  // Of the last member.
  bool refused_ = false;
  uint64_t size_ = 0;
  uint64_t written_ = 0;
};

}  // namespace

std::optional<ArchiveFormat> ArchiveFormat::named(std::string_view name) {
  for (const auto& [ending, format] : kArchiveEndings) {
    if (name.ends_with(ending)) return format;
  }
  return std::nullopt;
}

Result<std::unique_ptr<TreeWriter>> archive_writer(int fd, ArchiveFormat format,
                                                   std::string top_name, Problems& problems) {
  auto writer = std::make_unique<ArchiveWriter>(fd, format, std::move(top_name), problems);
  const ThreadLocale locale(Charset::kUtf8);
  TRY(writer->open());
  return writer;
}

}  // namespace bigdir::verbs
