#pragma once

#include <memory>
#include <optional>

#include "verbs/member.h"

namespace bigdir::verbs {

// Streams the members of a tar, zip or cpio archive, compressed or not, as its first bytes tell.
// `position` follows how much of `fd` has been read. An archive that is cut short is an error.
Status read_archive(int fd, MemberSink& sink, Problems& problems, uint64_t& position);

// A sink that must be told that its stream has ended well.
class TreeWriter : public MemberSink {
 public:
  virtual Status finish() = 0;
};

enum class Container : uint8_t { kPax, kZip, kCpio };
enum class Compression : uint8_t { kNone, kGzip, kBzip2, kXz, kZstd };

struct ArchiveFormat {
  Container container = Container::kPax;
  Compression compression = Compression::kNone;

  // Nothing if `name` does not end as the names of archives do.
  static std::optional<ArchiveFormat> named(std::string_view name);
  // Others need each name of a file to come with its contents.
  bool keeps_hard_links() const { return container == Container::kPax; }
};

// Takes a walk. The top is left out if it is a directory, and otherwise called `top_name`.
Result<std::unique_ptr<TreeWriter>> archive_writer(int fd, ArchiveFormat format,
                                                   std::string top_name, Problems& problems);

}  // namespace bigdir::verbs
