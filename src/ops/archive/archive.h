#pragma once

#include <memory>
#include <optional>

#include "ops/bulk/member.h"

namespace bigdir::ops {

// How an archive is to be read, and how that is going.
struct ArchiveReading {
  // For members that have no mode.
  uint32_t umask = 0;
  // The checksum of a compressed tar or cpio comes last. This has it checked before any member is
  // sent, at the price of a second pass and, for a pipe, of a temporary file.
  bool verifies_first = true;

  uint64_t bytes_read = 0;
  uint32_t passes = 1;
  // The members that were sent turned out to come from a damaged or truncated compression.
  bool sent_bad_bytes = false;
};

// Streams the members of a tar, zip or cpio archive, compressed or not, as its contents tell. A
// member that fails a checksum of its own is reported instead. An archive that is cut short, or
// fails its checksum, is an error.
Status read_archive(int fd, ArchiveReading& reading, MemberSink& sink, Problems& problems);

// A sink that must be told that its stream has ended well.
class TreeWriter : public MemberSink {
 public:
  virtual Status finish() = 0;
  // Whether it has made up the rest of a file that broke off.
  virtual bool has_filled_up() const { return false; }
};

enum class Container : uint8_t { kPax, kZip, kCpio };
enum class Compression : uint8_t { kNone, kGzip, kBzip2, kXz, kZstd };

struct ArchiveFormat {
  Container container = Container::kPax;
  Compression compression = Compression::kNone;

  // Nothing if `name` does not end as the names of archives do.
  static std::optional<ArchiveFormat> named(std::string_view name);
  // Others need each name of a file to come with its contents.
  bool refers_to_earlier_names() const { return container == Container::kPax; }
};

// Takes a walk. A top that is a directory is called ".", or in a zip left out. Any other is called
// `top_name`. What the format cannot hold is reported.
Result<std::unique_ptr<TreeWriter>> archive_writer(int fd, ArchiveFormat format,
                                                   std::string top_name, Problems& problems);

}  // namespace bigdir::ops
