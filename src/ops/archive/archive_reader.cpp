// Detects an archive's format, and runs the reader for it.

#include <unistd.h>

#include "ops/archive/archive.h"
#include "ops/archive/archive_input.h"
#include "ops/archive/decompression.h"
#include "ops/archive/tar_cpio_reader.h"
#include "ops/archive/zip_reader.h"

namespace bigdir::ops {
namespace {

constexpr size_t kTarBlockBytes = 512;

// Whether libarchive recognises `head` as the start of the format that `support` enables.
bool starts_as(std::string_view head, int (*support)(archive*)) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> probe(archive_read_new(),
                                                                     archive_read_free);
  support(probe.get());
  return archive_read_open_memory(probe.get(), head.data(), head.size()) == ARCHIVE_OK;
}

class ArchiveReader {
 public:
  ArchiveReader(ArchiveRead& reading, MemberSink& sink, Problems& problems)
      : reading_(reading), sink_(sink), problems_(problems) {}

  Status read(int fd, bool verifies_first) {
    ArchiveInput input(fd, sink_, reading_.bytes_read);
    const Decompression layers = TRY(Decompression::open(input));
    const std::string_view head = TRY(layers.plain().peek(kTarBlockBytes));
    if (!starts_as(head, archive_read_support_format_tar) &&
        !starts_as(head, archive_read_support_format_cpio)) {
      return read_as_zip(input, layers,
                         starts_as(head, archive_read_support_format_zip_streamable));
    }
    if (layers.is_needed() && verifies_first) return verify_and_read(TRY(input.make_seekable()));

    input.read_once();
    Status read = read_tar_or_cpio(layers.plain(), sink_, problems_);
    if (!read.ok() && !read.is(Error::kDamage)) return read;
    // A bad header may be a symptom of corrupt compression, which is the better error to report.
    Status verified = layers.verify();
    reading_.sent_corrupt_data = verified.is(Error::kDamage);
    TRY(verified);
    TRY(read);
    return input.finish();
  }

 private:
  // A zip is recognised by its last record. Any bytes may precede its first member.
  Status read_as_zip(ArchiveInput& input, const Decompression& layers, bool starts_as_zip) {
    const Error unknown(EBADMSG, "not a whole tar, zip or cpio archive");
    if (!starts_as_zip && (layers.is_needed() || !input.is_file())) return unknown;
    if (layers.is_needed()) input.read_once();
    const SeekableArchive file =
        TRY(layers.is_needed() ? spool("", layers.plain()) : input.make_seekable());
    TRY(layers.verify());
    if (TRY(read_zip(file, reading_, sink_, problems_))) return {};
    return starts_as_zip
               ? Error(Error::kDamage, "the archive is truncated: it has no central directory")
               : unknown;
  }

  Status verify_and_read(const SeekableArchive& file) {
    const int fd = file.fd.get();
    reading_.passes = 2;
    ::lseek(fd, static_cast<off_t>(file.start), SEEK_SET);
    ArchiveInput input(fd, sink_, reading_.bytes_read);
    TRY(TRY(Decompression::open(input)).verify());
    ::lseek(fd, static_cast<off_t>(file.start), SEEK_SET);
    return read(fd, /*verifies_first=*/false);
  }

  ArchiveRead& reading_;
  MemberSink& sink_;
  Problems& problems_;
};

}  // namespace

Status read_archive(int fd, ArchiveRead& reading, MemberSink& sink, Problems& problems) {
  return ArchiveReader(reading, sink, problems).read(fd, reading.verifies_first);
}

}  // namespace bigdir::ops
