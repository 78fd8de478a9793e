#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "ops/archive/archive.h"
#include "ops/archive/archive_output.h"
#include "ops/archive/cpio_sum.h"
#include "ops/archive/libarchive_util.h"
#include "ops/bulk/acl_rules.h"
#include "ops/bulk/thread_locale.h"

namespace bigdir::ops {
namespace {

constexpr std::pair<std::string_view, ArchiveFormat> kArchiveExtensions[] = {
    {".tar", {}},
    {".tar.gz", {.compression = Compression::kGzip}},
    {".tgz", {.compression = Compression::kGzip}},
    {".tar.bz2", {.compression = Compression::kBzip2}},
    {".tar.xz", {.compression = Compression::kXz}},
    {".tar.zst", {.compression = Compression::kZstd}},
    {".zip", {.container = Container::kZip}},
    {".cpio", {.container = Container::kCpio}},
};

// In the order of the enumerations. ArchiveOutput does the zstd compression.
constexpr int kContainerCodes[] = {ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE, ARCHIVE_FORMAT_ZIP,
                                   ARCHIVE_FORMAT_CPIO_SVR4_NOCRC};
constexpr int kCompressionCodes[] = {ARCHIVE_FILTER_NONE, ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2,
                                     ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_NONE};

// As many zeros as libarchive takes in one call, in a mapping that uses no memory. Empty if the
// address space is limited.
std::string_view unbacked_zeros() {
  static const void* const zeros =
      ::mmap(nullptr, INT_MAX, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const auto* first = static_cast<const char*>(zeros);
  return zeros == MAP_FAILED ? "" : std::string_view(first, first + INT_MAX);
}

// A negative pax time has a negative fraction, unlike a timespec, and libarchive does not convert.
Time time_to_archive(Time time) {
  if (time.seconds >= 0 || time.nanoseconds == 0) return time;
  if (time.seconds == -1) return {time.seconds};
  return {time.seconds + 1, 1'000'000'000 - time.nanoseconds};
}

// libarchive flags a zip name as UTF-8 if the locale is. Readers refuse a flagged name that is not
// valid UTF-8 or has control characters.
Charset charset_of_zip_name(std::string_view path) {
  const bool has_controls = std::ranges::any_of(path, [](unsigned char c) { return c < ' '; });
  return is_utf8(path) && !has_controls ? Charset::kUtf8 : Charset::kBytes;
}

// Strips from a member whatever `container` cannot represent, and reports each loss. False if the
// member cannot be stored at all.
bool fit_member(Member& member, Container container, Problems& problems) {
  const auto lose = [&](std::string_view what) {
    constexpr const char* kNames[] = {"tar", "zip", "cpio"};
    problems.report(member.path, Error(ENOTSUP, fmt::format("a {} archive cannot hold {}",
                                                            kNames[raw(container)], what)));
  };
  Attr& attr = member.attr;
  if (container == Container::kPax) {
    // libarchive cannot write the sign of "-0.5".
    if (attr.mtime.seconds == -1 && attr.mtime.nanoseconds != 0) {
      lose("a fraction of the last second of 1969");
    }
    return true;
  }
  if (container == Container::kZip && member.path.size() >= UINT16_MAX) {
    lose("so long a path");
    return false;
  }
  if (const int64_t clamped = std::clamp<int64_t>(attr.mtime.seconds, 0, UINT32_MAX);
      clamped != attr.mtime.seconds) {
    lose(clamped == 0 ? "a time before 1970" : "a time after 2106");
    attr.mtime.seconds = clamped;
  }
  attr.atime = attr.mtime;
  if (!member.xattrs.empty()) {
    lose("extended attributes or ACLs, such as " + member.xattrs[0].name);
    attr.mode = mode_without_acl(attr.mode, std::exchange(member.xattrs, {}));
  }
  member.extents.reset();
  return true;
}

class ArchiveWriter final : public TreeWriter {
 public:
  ArchiveWriter(int fd, ArchiveFormat format, std::string top_name, Problems& problems)
      : output_(fd), format_(format), top_name_(std::move(top_name)), problems_(problems) {
    // A cpio checksum precedes its file and is patched in, which needs a seekable output.
    struct stat status{};
    writes_sums_ = is(Container::kCpio) && ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
  }

  ~ArchiveWriter() override {
    // An incomplete archive must not get an end-of-archive marker.
    failure_ = Error(Error::kCancelled);
    if (is_open_) {
      if (is(Container::kZip)) archive_write_finish_entry(handle_);
      archive_write_fail(handle_);
      archive_write_close(handle_);  // Freeing alone would leak its buffers.
    }
    archive_write_free(handle_);
    archive_entry_free(entry_);
  }

  Status open() {
    TRY(check(archive_write_set_format(handle_, kContainerCodes[raw(format_.container)])));
    TRY(check(archive_write_add_filter(handle_, kCompressionCodes[raw(format_.compression)])));
    if (format_.compression == Compression::kZstd) TRY(output_.compress_with_zstd());
    if (is(Container::kPax)) {
      // GNU tar warns of each attribute in libarchive's own form.
      TRY(check(archive_write_set_format_option(handle_, "pax", "xattrheader", "SCHILY")));
    }
    archive_write_set_bytes_per_block(handle_, 0);
    TRY(check(archive_write_open(handle_, this, nullptr, write_block, nullptr)));
    is_open_ = true;
    return {};
  }

  Status add(const Member& given) override {
    Member member = given;
    if (member.path.empty() && member.attr.is_directory() && is(Container::kZip)) return {};
    is_skipped_ = !fit_member(member, format_.container, problems_);
    if (is_skipped_) return {};
    const std::string_view path = archived_path(member);
    const ThreadLocale locale(is(Container::kZip) ? charset_of_zip_name(path) : Charset::kUtf8);
    describe(member, path);
    header_offset_ = output_.size();
    const int result = archive_write_header(handle_, entry_);
    if (result == ARCHIVE_FATAL) return check(result);
    if (result == ARCHIVE_FAILED || (result == ARCHIVE_WARN && !is_charset_warning(handle_))) {
      problems_.report(member.path, archive_error(handle_));
    }
    is_skipped_ = result == ARCHIVE_FAILED;
    is_sparse_ = member.extents.has_value();
    size_ = member.attr.size;
    written_ = 0;
    sum_ = {};
    TRY(append(member.contents));
    return member.streamed ? Status() : end_member();
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    TRY(skip_to(offset));
    return append(bytes);
  }

  // The header already gives the size, so a file that could not be read to its end is padded.
  Status end_contents(std::optional<uint64_t> size) override {
    if (is_skipped_) return {};
    has_padded_file_ |= !size;
    // libarchive completes a sparse file by itself, but writes its map only along with some data.
    TRY(is_sparse_ ? check(archive_write_data(handle_, "", 0)) : skip_to(size_));
    return end_member();
  }

  Status finish() override {
    header_offset_ = output_.size();
    is_open_ = false;
    TRY(check(archive_write_close(handle_)));
    if (writes_sums_) TRY(output_.overwrite(header_offset_, CpioSum::kMagic));
    return output_.finish();
  }

  bool has_padded_file() const override { return has_padded_file_; }

 private:
  static la_ssize_t write_block(archive* /*handle*/, void* self, const void* bytes, size_t size) {
    auto& writer = *static_cast<ArchiveWriter*>(self);
    if (writer.failure_.ok()) {
      writer.failure_ = writer.output_.write({static_cast<const char*>(bytes), size});
    }
    // libarchive leaks a zip's compressor after a failed write. So only `check` reports it.
    return writer.failure_.ok() || writer.is(Container::kZip) ? static_cast<la_ssize_t>(size) : -1;
  }

  bool is(Container container) const { return format_.container == container; }

  Status check(la_ssize_t result) {
    TRY(failure_);
    return result >= ARCHIVE_WARN ? Status() : archive_error(handle_);
  }

  const char* terminated(std::string_view text) { return text_.assign(text).c_str(); }

  std::string_view archived_path(const Member& member) const {
    if (member.path.empty() && member.attr.is_directory()) return ".";
    const std::string_view path = member.path.empty() ? top_name_ : member.path;
    // This name is cpio's end-of-archive marker.
    return is(Container::kCpio) && path == "TRAILER!!!" ? "./TRAILER!!!" : path;
  }

  void describe(const Member& member, std::string_view path) {
    const Attr& attr = member.attr;
    archive_entry_clear(entry_);
    archive_entry_copy_pathname(entry_, terminated(path));
    archive_entry_set_mode(entry_, attr.mode);
    archive_entry_set_uid(entry_, attr.uid);
    archive_entry_set_gid(entry_, attr.gid);
    const Time mtime = time_to_archive(attr.mtime);
    archive_entry_set_mtime(entry_, mtime.seconds, mtime.nanoseconds);
    if (attr.atime != attr.mtime) {
      const Time atime = time_to_archive(attr.atime);
      archive_entry_set_atime(entry_, atime.seconds, atime.nanoseconds);
    }
    archive_entry_set_rdev(entry_, attr.device);
    if (is(Container::kCpio)) describe_cpio_links(attr);
    const bool has_contents = S_ISREG(attr.mode) && member.link_to.empty();
    archive_entry_set_size(entry_, has_contents ? static_cast<la_int64_t>(attr.size) : 0);
    if (!member.link_to.empty()) {
      archive_entry_copy_hardlink(entry_, terminated(member.link_to));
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

  // Names with the same device and inode numbers are links. Each number has 32 bits.
  void describe_cpio_links(const Attr& attr) {
    const bool is_linked = S_ISREG(attr.mode) && attr.links > 1;
    archive_entry_set_nlink(entry_, is_linked ? attr.links : 1);
    archive_entry_set_ino64(entry_, static_cast<uint32_t>(raw(attr.ino)));
    archive_entry_set_devminor(entry_, raw(attr.ino) >> 32);
  }

  Status append(std::string_view bytes) {
    if (is_skipped_ || bytes.empty()) return {};
    written_ += bytes.size();
    if (writes_sums_) sum_.add(bytes);
    return check(archive_write_data(handle_, bytes.data(), bytes.size()));
  }

  // libarchive must be given a hole's zeros even for a sparse file, where it never reads them.
  Status skip_to(uint64_t offset) {
    if (is_skipped_ || offset <= written_) return {};
    const std::string_view zeros = is_sparse_ ? unbacked_zeros() : "";
    if (zeros.empty()) {
      return write_zeros(offset - written_, [&](std::string_view part) { return append(part); });
    }
    for (uint64_t calls = 1; written_ < offset; ++calls) {
      const size_t size = std::min<uint64_t>(offset - written_, zeros.size());
      if (archive_write_data(handle_, zeros.data(), size) < 0) return check(ARCHIVE_FATAL);
      written_ += size;
      if (calls % 4096 == 0) TRY(check_interrupt());
    }
    return {};
  }

  Status end_member() {
    if (is_skipped_) return {};
    TRY(check(archive_write_finish_entry(handle_)));
    if (!writes_sums_) return {};
    TRY(output_.overwrite(header_offset_, CpioSum::kMagic));
    return output_.overwrite(header_offset_ + CpioSum::kFieldOffset,
                             fmt::format("{:08x}", sum_.value));
  }

  ArchiveOutput output_;
  const ArchiveFormat format_;
  const std::string top_name_;
  Problems& problems_;
  archive* const handle_ = archive_write_new();
  archive_entry* const entry_ = archive_entry_new();
  bool writes_sums_ = false;
  bool has_padded_file_ = false;
  bool is_open_ = false;
  Status failure_;
  std::string text_;

  // The current member.
  bool is_skipped_ = false;
  bool is_sparse_ = false;
  uint64_t header_offset_ = 0;
  uint64_t size_ = 0;
  uint64_t written_ = 0;
  CpioSum sum_;
};

}  // namespace

std::optional<ArchiveFormat> ArchiveFormat::named(std::string_view name) {
  for (const auto& [ending, format] : kArchiveExtensions) {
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

}  // namespace bigdir::ops
