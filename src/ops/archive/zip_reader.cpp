#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "ops/archive/contents_sender.h"
#include "ops/archive/format_readers.h"
#include "ops/archive/zip_file.h"

namespace bigdir::ops {
namespace {

// What the central directory says of one member. The extra fields are those of PKWARE's APPNOTE.TXT
// and Info-ZIP's extrafld.txt.
class ZipEntry {
 public:
  ZipEntry(zip_t* zip, const zip_stat_t& status) : zip_(zip), status_(status) {
    zip_file_get_external_attributes(zip, status.index, 0, &system_, &attributes_);
  }

  // On Unix a name is bytes. Elsewhere it is UTF-8 or CP437, which libzip detects and converts.
  std::string path() const {
    const char* name =
        zip_get_name(zip_, status_.index, is_unix() ? ZIP_FL_ENC_RAW : ZIP_FL_ENC_GUESS);
    std::string path = name != nullptr ? name : status_.name;
    if (!is_unix()) std::ranges::replace(path, '\\', '/');
    return path;
  }

  Attr attr(std::string_view path, uint32_t umask) const {
    Attr attr{.mode = mode(path.ends_with('/'), umask), .size = status_.size, .mtime = mtime()};
    attr.atime = attr.mtime;
    if (!load_owner(attr)) {
      attr.uid = ::geteuid();
      attr.gid = ::getegid();
      attr.mode &= ~(S_ISUID | S_ISGID);
    }
    return attr;
  }

 private:
  bool is_unix() const { return system_ == ZIP_OPSYS_UNIX || system_ == ZIP_OPSYS_OS_X; }

  // Empty if there is none.
  Decoder extra_field(uint16_t id) const {
    zip_uint16_t size = 0;
    const zip_uint8_t* bytes =
        zip_file_extra_field_get_by_id(zip_, status_.index, id, 0, &size, ZIP_FL_CENTRAL);
    return Decoder(bytes == nullptr ? ""
                                    : std::string_view(reinterpret_cast<const char*>(bytes), size));
  }

  uint32_t mode(bool ends_in_slash, uint32_t umask) const {
    constexpr uint32_t kDosReadOnly = 0x01;
    constexpr uint32_t kDosDirectory = 0x10;
    const uint32_t given = is_unix() ? attributes_ >> 16 : 0;
    const bool is_marked = given != 0 ? S_ISDIR(given) : (attributes_ & kDosDirectory) != 0;
    const bool is_directory = ends_in_slash || (is_marked && status_.size == 0);
    if (given != 0) {
      // Data zipped from a pipe has the type FIFO, but is a regular file.
      const uint32_t type = is_directory ? S_IFDIR : S_ISLNK(given) ? S_IFLNK : S_IFREG;
      return type | (given & ALLPERMS);
    }
    if (is_directory) return S_IFDIR | (ACCESSPERMS & ~umask);
    return S_IFREG | (((attributes_ & kDosReadOnly) != 0 ? 0444 : DEFFILEMODE) & ~umask);
  }

  // The header's own time is local, with a resolution of two seconds, so extra fields come first.
  Time mtime() const {
    // The header's time decides whether a set top bit means before 1970 or after 2038.
    const auto widened = [&](uint64_t seconds) {
      return Time{status_.mtime > INT32_MAX - 24 * 3600 ? static_cast<int64_t>(seconds)
                                                        : static_cast<int32_t>(seconds)};
    };
    Decoder extended = extra_field(0x5455);
    const bool has_mtime = (extended.byte() & 1) != 0;
    if (has_mtime && extended.remaining() >= 4) return widened(extended.fixed(4));

    Decoder old_unix = extra_field(0x5855);
    old_unix.bytes(4);
    if (old_unix.remaining() >= 4) return widened(old_unix.fixed(4));

    constexpr uint64_t kTicksPerSecond = 10'000'000;
    constexpr int64_t kSecondsFrom1601 = 11'644'473'600;
    Decoder ntfs = extra_field(0x000a);
    ntfs.bytes(4);
    const bool has_times = ntfs.fixed(2) == 1 && ntfs.fixed(2) >= 8;
    const uint64_t ticks = ntfs.fixed(8);
    if (!has_times || ticks == 0) return {status_.mtime};
    return {static_cast<int64_t>(ticks / kTicksPerSecond) - kSecondsFrom1601,
            static_cast<uint32_t>(ticks % kTicksPerSecond * 100)};
  }

  // False if the member records no owner.
  bool load_owner(Attr& attr) const {
    Decoder field = extra_field(0x7875);
    if (field.byte() != 1) return false;
    for (uint32_t* id : {&attr.uid, &attr.gid}) {
      const uint8_t width = field.byte();
      if (width > sizeof(uint64_t)) return false;
      *id = static_cast<uint32_t>(field.fixed(width));
    }
    return field.ok();
  }

  zip_t* const zip_;
  const zip_stat_t& status_;
  zip_uint8_t system_ = ZIP_OPSYS_DOS;
  zip_uint32_t attributes_ = 0;
};

class ZipReader {
 public:
  ZipReader(ZipFile& zip, MemberSink& sink, Problems& problems)
      : zip_(zip), sink_(sink), problems_(problems) {}

  Status send(const zip_stat_t& status, uint32_t umask) {
    const ZipEntry entry(zip_.handle(), status);
    const std::string path = entry.path();
    Member member{.path = path, .attr = entry.attr(path, umask)};
    const bool is_empty = status.size == 0 && status.crc == 0;
    if (member.attr.is_directory() || is_empty) return sink_.add(member);
    const Result<std::unique_ptr<ByteSource>> contents = zip_.contents(status);
    if (!contents.ok()) return skip(member, contents.error());
    return S_ISLNK(member.attr.mode) ? send_link(member, **contents)
                                     : send_file(member, **contents);
  }

 private:
  Status send_link(Member& member, ByteSource& contents) {
    const Result<std::string_view> target = contents.peek(kMaxSymlinkBytes + 1);
    if (!target.ok()) return skip(member, target.error());
    member.target = *target;
    return sink_.add(member);
  }

  Status send_file(Member& member, ByteSource& contents) {
    ContentsSender sender(member, sink_, buffer_);
    for (uint64_t offset = 0;;) {
      const Result<std::string_view> block = contents.next();
      if (!block.ok() || (block->empty() && offset != member.attr.size)) {
        TRY(sender.abandon());
        return skip(member, block.ok() ? Error(EBADMSG, "its size is wrong") : block.error());
      }
      if (block->empty()) return sender.complete();
      TRY(sender.take(offset, *block));
      offset += block->size();
    }
  }

  Status skip(const Member& member, const Error& error) {
    TRY(zip_.failure());
    problems_.report(member.path, error);
    return {};
  }

  ZipFile& zip_;
  MemberSink& sink_;
  Problems& problems_;
  std::string buffer_;
};

}  // namespace

Result<bool> read_zip(const SeekableArchive& file, ArchiveRead& reading, MemberSink& sink,
                      Problems& problems) {
  ZipFile zip(file, sink);
  if (!TRY(zip.open())) return false;
  ZipReader reader(zip, sink, problems);
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(zip.handle(), 0));
  for (zip_uint64_t index = 0; index < count; ++index) {
    TRY(sink.poll());
    zip_stat_t status{};
    if (zip_stat_index(zip.handle(), index, ZIP_FL_ENC_RAW, &status) != 0) {
      return Error(EBADMSG, zip_strerror(zip.handle()));
    }
    TRY(reader.send(status, reading.umask));
    reading.bytes_read += status.comp_size;
  }
  return true;
}

}  // namespace bigdir::ops
