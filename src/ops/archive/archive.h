#pragma once

#include <memory>
#include <optional>

#include "ops/bulk/member.h"

namespace bigdir::ops {

// The options of `read_archive`, followed by the progress that it reports.
struct ArchiveRead {
  // For members that have no mode.
  uint32_t umask = 0;
  // A compressed tar or cpio has its checksum at the end. This verifies it before any member is
  // sent, which costs a second pass and, for a pipe, a temporary file.
  bool verifies_first = true;

  uint64_t bytes_read = 0;
  uint32_t passes = 1;
  // Members were sent before the compressed stream proved to be corrupt or truncated.
  bool sent_corrupt_data = false;
  bool has_unknown_format = false;
};

// Streams the members of a tar, zip or cpio archive, detecting format and compression. A member
// that fails its own checksum is reported and skipped. A truncated or corrupt archive is an error.
Status read_archive(int fd, ArchiveRead& reading, MemberSink& sink, Problems& problems);

// Whether a regular file is meant as an archive, by its name or by its start. It may be damaged.
// Leaves the file's offset at 0.
bool is_archive(std::string_view name, int fd);

// A sink whose output is complete only after `finish`.
class TreeWriter : public MemberSink {
 public:
  virtual Status finish() = 0;
  // Whether it has padded with zeros a file that could not be read to its end.
  virtual bool has_padded_file() const { return false; }
};

enum class Container : uint8_t { kPax, kZip, kCpio };
enum class Compression : uint8_t { kNone, kGzip, kBzip2, kXz, kZstd };

struct ArchiveFormat {
  Container container = Container::kPax;
  Compression compression = Compression::kNone;

  // From the extension of `name`, if that is an archive's.
  static std::optional<ArchiveFormat> named(std::string_view name);
  // The other formats need a file's contents with each of its hard links.
  bool has_link_members() const { return container == Container::kPax; }
};

// Writes the members of a walk. The top is named "." if it is a directory (a zip omits it), and
// otherwise `top_name`. Whatever the format cannot represent is reported.
Result<std::unique_ptr<TreeWriter>> archive_writer(int fd, ArchiveFormat format,
                                                   std::string top_name, Problems& problems);

}  // namespace bigdir::ops
