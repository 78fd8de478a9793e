// Detects an archive's format, and runs the reader for it.

#include <unistd.h>

#include <array>

#include "ops/archive/decompression.h"
#include "ops/archive/format_readers.h"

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

// A zip is recognised by its last record. Any bytes may precede its first member.
Status read_as_zip(ArchiveInput& input, const Decompression& layers, bool starts_as_zip,
                   ArchiveRead& reading, MemberSink& sink, Problems& problems) {
  const auto unknown = [&] {
    reading.has_unknown_format = true;
    return Error(EBADMSG, "not a whole tar, zip or cpio archive");
  };
  if (!starts_as_zip && (layers.is_needed() || !input.is_file())) return unknown();
  if (layers.is_needed()) input.read_once();
  const SeekableArchive file =
      TRY(layers.is_needed() ? spool("", layers.plain()) : input.make_seekable());
  TRY(layers.verify());
  if (TRY(read_zip(file, reading, sink, problems))) return {};
  return starts_as_zip
             ? Error(Error::kDamage, "the archive is truncated: it has no central directory")
             : unknown();
}

// Leaves the file's offset at the start of the archive.
Status verify_compression(const SeekableArchive& file, ArchiveRead& reading, MemberSink& sink) {
  ::lseek(file.fd.get(), static_cast<off_t>(file.start), SEEK_SET);
  ArchiveInput input(file.fd.get(), sink, reading.bytes_read);
  TRY(TRY(Decompression::open(input)).verify());
  ::lseek(file.fd.get(), static_cast<off_t>(file.start), SEEK_SET);
  return {};
}

}  // namespace

bool is_archive(std::string_view name, int fd) {
  const auto has_part = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (ArchiveFormat::named(name) || has_part(".tar.") || has_part(".cpio.")) return true;
  // Zeros, with which many a disk image begins, would pass for a tar without members.
  std::array<char, kTarBlockBytes> head{};
  if (::pread(fd, head.data(), head.size(), 0) >= 0 && head == decltype(head){}) return false;

  ArchiveRead reading{.verifies_first = false};
  VisitingSink first_member([](const Member&) { return Status(Error(Error::kCancelled)); });
  NoProblems ignored;
  (void)read_archive(fd, reading, first_member, ignored);
  ::lseek(fd, 0, SEEK_SET);
  return !reading.has_unknown_format;
}

Status read_archive(int fd, ArchiveRead& reading, MemberSink& sink, Problems& problems) {
  ArchiveInput input(fd, sink, reading.bytes_read);
  const Decompression layers = TRY(Decompression::open(input));
  const std::string_view head = TRY(layers.plain().peek(kTarBlockBytes));
  if (!starts_as(head, archive_read_support_format_tar) &&
      !starts_as(head, archive_read_support_format_cpio)) {
    return read_as_zip(input, layers, starts_as(head, archive_read_support_format_zip_streamable),
                       reading, sink, problems);
  }
  if (layers.is_needed() && reading.verifies_first && reading.passes == 1) {
    const SeekableArchive file = TRY(input.make_seekable());
    reading.passes = 2;
    TRY(verify_compression(file, reading, sink));
    return read_archive(file.fd.get(), reading, sink, problems);
  }

  input.read_once();
  Status read = read_tar_or_cpio(layers.plain(), sink, problems);
  if (!read.ok() && !read.is(Error::kDamage)) return read;
  // A bad header may be a symptom of corrupt compression, which is the better error to report.
  Status verified = layers.verify();
  reading.sent_corrupt_data = verified.is(Error::kDamage);
  TRY(verified);
  TRY(read);
  return input.finish();
}

}  // namespace bigdir::ops
